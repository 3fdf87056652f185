# The flows of `simshard serve`, for a work pool. From this folder:
#
#   export PREFECT_API_URL=https://prefect.example/api
#   export PREFECT_API_AUTH_STRING="$(cat PASSWORD_FILE)"
#   export SIMSHARD_CONFIG=/absolute/path/to/simshard.yaml
#   prefect work-pool create simshard --type process
#   prefect deploy --all
#   prefect worker start --pool simshard
#
# The worker needs simshard installed, and the runs and the dataset at the same paths. It runs
# whatever the server tells it to, so give the server a password: PREFECT_SERVER_API_AUTH_STRING.
name: simshard
pull: []

definitions:
  pool: &pool
    name: simshard

deployments:
  - name: ingest
    entrypoint: simshard.flows.ingestion.ingest
    work_pool: *pool
    parameters:
      config: "{{ $SIMSHARD_CONFIG }}"
    schedules:
      - interval: 600
    triggers:
      # Later events within 20 s are ignored, and the run starts late enough to find their markers.
      - type: event
        expect: [simshard.finished]
        match:
          prefect.resource.id: simshard.runs.*
        within: 20
        schedule_after: 20

  - name: audit
    entrypoint: simshard.flows.upkeep.audit
    work_pool: *pool
    parameters: &dataset
      dataset: "{{ $SIMSHARD_CONFIG }}"
    schedules:
      - cron: 0 3 * * 0

  - name: compact
    entrypoint: simshard.flows.upkeep.compact
    work_pool: *pool
    parameters: *dataset
    schedules:
      - cron: 0 2 * * *

  - name: publish
    entrypoint: simshard.flows.publication.publish
    work_pool: *pool
    parameters: *dataset
