# ---- Your site: edit only this part. ----

default-resources:
  # slurm_account: my_lab
  # qos: normal
  # slurm_partition: cpu # for the tables; the cluster's default partition if left out
  time_limit: 1440 # the longest job that your site allows, in minutes (not h:mm:ss); longer models take several jobs

set-resources:
  train: &gpu_jobs
    slurm_partition: gpu
    gpu: 1 # sent as --gpus=1
    # gpu_model: h100
    # Where the site wants --gres instead, replace the two lines above with:
    # gres: "'gpu:h100:1'"
    # mem_mb: 8000 # if left out, 4000 or more, by network and data
  evaluate: *gpu_jobs

jobs: 200 # submitted at once; keep it below your site's limit

# ---- The same everywhere. ----

executor: slurm
local-cores: 2 # downloads and figures run on the login node
retries: 1 # training jobs get more, enough to finish a long model in pieces
latency-wait: 60 # for shared file systems
slurm-requeue: true # without it, preemption hangs the run
slurm-status-command: squeue # sacct hangs after scancel, and where there is no accounting
slurm-init-seconds-before-status-checks: 10
# Never add slurm-pass-command-as-script: its shell dies of SIGTERM at once, and takes the job along before it can save.
# Never add slurm-array-jobs: every task checks the first task's output.
