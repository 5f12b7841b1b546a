# One workstation. Each GPU that nvidia-smi lists and CUDA_VISIBLE_DEVICES allows runs one training job at a time.
# Without a GPU, the cores share the jobs.
cores: all
