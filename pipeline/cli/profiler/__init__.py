"""`kernelbed profiler`: cutlass_profiler's command line."""

from pipeline.cli.profiler.command import main

__all__ = ["main"]
