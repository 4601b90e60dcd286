"""The CPU, standing in for a GPU."""
