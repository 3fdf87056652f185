# A dataset that keeps itself up to date: simshard serve simshard.yaml
runs: /scratch/wing/runs
output: /data/wing
parameters: parameters.csv

finished: notify        # a run is taken after `simshard notify RUN` or `touch RUN.done`
read_timeout: 1h        # a reader that spends longer on one run is stopped

schedule:
  ingest: 10m
  audit: 0 3 * * 0      # on Sundays
  compact: 0 2 * * *
  timezone: Europe/Paris

retention:              # compact keeps a version that either rule keeps
  versions: 10
  days: 30

splits:
  fractions: {train: 0.9, test: 0.1}

# hub: me/wing
# cluster: tcp://head:8786
