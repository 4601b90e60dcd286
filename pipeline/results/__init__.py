"""The results file. No CUDA, no Hydra."""
