"""One run of NVRTC."""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from cuda.bindings import nvrtc

from pipeline.compiler.output import Output
from pipeline.compiler.toolkit import nvrtc_library
from pipeline.errors import KernelbedError
from pipeline.resources import child_environment

_NOWHERE = "/dev/null/kernel.cu"  # its folder is searched for headers, and must not be the current one


@cache
def version() -> str:
    nvrtc_library()
    return "{}.{}".format(*_check(nvrtc.nvrtcVersion()))


def run(main: str, headers: dict[str, str], options: Sequence[str], names: Sequence[str]) -> Output:
    """`names` are expressions for the kernels and variables whose lowered names are wanted."""
    texts, header_names = _encoded(list(headers.values())), _encoded(list(headers))
    (program,) = _check(nvrtc.nvrtcCreateProgram(*_encoded([main, _NOWHERE]), len(texts), texts, header_names))
    try:
        for name in _encoded(names):
            _check(nvrtc.nvrtcAddNameExpression(program, name))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), _encoded(options))
        log = _text(_fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        if status:
            return Output(log or f"error: {status.name}")
        return Output(
            log,
            _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            _text(_fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)),
            tuple(_check(nvrtc.nvrtcGetLoweredName(program, name))[0].decode() for name in _encoded(names)),
        )
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def run_apart(main: str, headers: dict[str, str], options: Sequence[str], names: Sequence[str]) -> Output:
    """In a process of its own, which stays in our group and so ends with us."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((main, headers, options, names)),
        stdout=subprocess.PIPE,
        env=child_environment(),
    )
    return Output(f"error: NVRTC ended with status {done.returncode}") if done.returncode else pickle.loads(done.stdout)


def _check(result: tuple) -> tuple:
    if result[0]:
        raise KernelbedError(f"NVRTC failed with {result[0].name}.")
    return result[1:]


def _fetch(program: Any, get_size: Any, get: Any) -> bytes:
    data = bytearray(*_check(get_size(program)))
    if data:
        _check(get(program, data))
    return bytes(data)


def _encoded(texts: Sequence[str]) -> list[bytes]:
    return [text.encode(errors="replace") for text in texts]


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")


if __name__ == "__main__":
    nvrtc_library()
    pickle.dump(run(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
