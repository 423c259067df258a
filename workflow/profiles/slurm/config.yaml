# An example: put in your cluster's partitions. It needs `pip install snakemake-executor-plugin-slurm`.
executor: slurm
jobs: 64
latency-wait: 60
retries: 2 # A shard that was pre-empted or ran out of time carries on from its last finished chunk.
rerun-incomplete: true

default-resources:
  slurm_partition: cpu
  mem_mb: 4000
  runtime: 60

set-resources:
  predict:
    # Delete these two lines on a cluster without GPUs.
    slurm_partition: gpu
    gpu: 1
    mem_mb: 8000
  merge:
    mem_mb: 8000
  compare:
    mem_mb: 8000
