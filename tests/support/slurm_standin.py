"""Stand-ins for SLURM's commands, which run the real job script on this machine.

A job's id is that of its process group.
"""

import os

COMMANDS = {
    "sbatch": """
if (( $(wc -l < jobs) >= $(< limit) )); then
    echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2
    exit 1
fi
cp "$1" job
setsid start < /dev/null > /dev/null 2>&1 &
echo $! >> jobs
echo "Submitted batch job $!"
""",
    "start": """
export SLURM_JOB_ID=$$
while [[ -e hold ]]; do sleep 0.1; done
log() { sed -n "s/%J/$$/; s/^#SBATCH -$1 //p" job | xargs; }
exec bash job > "$(log o)" 2> "$(log e)"
""",
    "squeue": """
echo >> queries
[[ -e down ]] && { echo "Unable to contact slurm controller" >&2; exit 1; }
ids=${*: -1}
for id in $(tr , ' ' <<< "${ids#--jobs=}"); do
    [[ $(cut -d ' ' -f 3 /proc/$id/stat 2> /dev/null) == [RSD] ]] || continue
    [[ -e hold ]] && echo "$id PENDING" || echo "$id RUNNING"
    found=yes
done
[[ $found ]] || { echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1; }
""",
    "scancel": 'echo "$1" >> cancelled; kill -- "-$1"',
}


class SlurmStandIn:
    """Put `path` in PATH. Jobs stay in the queue for as long as the file `hold` exists.

    While the file `down` exists, squeue fails.
    """

    def __init__(self, folder):
        self.folder, self.hold = folder, folder / "hold"
        self.path = f"{folder}/bin:{os.environ['PATH']}"
        (folder / "bin").mkdir(parents=True)
        for name, text in COMMANDS.items():
            (folder / "bin" / name).write_text(f"#!/bin/bash\ncd '{folder}'\n{text}\n")
            (folder / "bin" / name).chmod(0o755)
        for name in ("jobs", "cancelled", "queries"):
            (folder / name).touch()
        self.limit(100)

    def limit(self, jobs):
        """Refuse any job after this many in all."""
        (self.folder / "limit").write_text(str(jobs))

    def jobs(self):
        return (self.folder / "jobs").read_text().split()

    def cancelled(self):
        return (self.folder / "cancelled").read_text().split()

    def queries(self):
        return len((self.folder / "queries").read_text())

    def script(self):
        return (self.folder / "job").read_text()
