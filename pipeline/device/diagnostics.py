"""From NVRTC's log to a status and a message."""

from collections.abc import Mapping
from pathlib import Path

from pipeline.device.program import Build
from pipeline.errors import CaseError, CompileError


def explain(log: str, build: Build, arch: str, files: Mapping[Path, str]) -> CaseError:
    return CompileError(log)
