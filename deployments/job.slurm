#!/bin/bash
#SBATCH --job-name=wing
#SBATCH --array=0-49
#SBATCH --time=04:00:00

# A failed solver ends the script, and its run is never marked.
set -euo pipefail

RUNS=${RUNS:-/scratch/wing/runs}
RUN=$RUNS/run_$SLURM_ARRAY_TASK_ID

srun my_solver --output "$RUN"

if command -v simshard > /dev/null; then
    simshard notify "$RUN"
    exit
fi

# The same on a node without Python. The marker is what counts.
touch "$RUN.done"

# The event only wakes the flow sooner. Its resource ends in the name of the folder of runs, in
# lower case, with a dash for whatever is not a letter or digit. It needs the server's password
# in PREFECT_API_AUTH_STRING: for `simshard serve`, the line in the file that it names.
if [ -n "${PREFECT_API_URL:-}" ]; then
    event='[{"id": "%s", "occurred": "%s", "event": "simshard.finished",
             "resource": {"prefect.resource.id": "simshard.runs.runs"}}]'
    # The password goes through a pipe, where other users cannot see it. curl wants \ and " escaped.
    login=${PREFECT_API_AUTH_STRING:-:}
    login=${login//\\/\\\\}
    curl --silent --show-error --fail --max-time 5 "$PREFECT_API_URL/events" \
        --config <(printf 'user = "%s"' "${login//\"/\\\"}") \
        --header 'Content-Type: application/json' \
        --data "$(printf "$event" "$(cat /proc/sys/kernel/random/uuid)" "$(date -u +%FT%TZ)")" ||
        echo "No event was sent. The marker is enough." >&2
fi
