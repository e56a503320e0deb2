jobqueue:
  slurm:
    walltime: "08:00:00"
    memory: 64GiB
    cores: 8
    job-extra-directives: [--account=my-lab]
    job-script-prologue:
      - export HF_HUB_OFFLINE=1
