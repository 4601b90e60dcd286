"""A launcher's shared library, and what its ways of failing mean. kernels/launcher/guard.h is the other side."""

import _ctypes
import ctypes
import re
import shutil
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

from cuda import pathfinder

from pipeline.compiler.cache import scratch_folder
from pipeline.compiler.program import Binary, Build
from pipeline.compiler.signature import demangle
from pipeline.errors import CaseError, CompileError, NotInstalled, NotSupported, Status

# cudaStreamPerThread. It keeps in order with the bed's stream, and unlike that one it can be captured.
STREAM = 2
# cudaError_t for memory, a launch's configuration, its resources, a cooperative grid and a cluster.
_PAST_A_LIMIT = (2, 9, 701, 720, 912)
_Bed = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p, ctypes.POINTER(ctypes.c_long), ctypes.c_int)


class LauncherError(CaseError):
    status = Status.RUNTIME_ERROR


class Library:
    """Each is loaded afresh, so that no static variable holds an address from another case.

    The library calls the methods that have no underscore, with numbers and addresses."""

    def __init__(self, build: Build, path: Path, key: str) -> None:
        self._name = f"{key}.launcher: {build.entry}"
        with scratch_folder() as folder:
            try:
                self._library = ctypes.CDLL(str(shutil.copyfile(path, folder / path.name)))
            except OSError as error:
                if symbol := re.search(r"undefined symbol: (\w+)", str(error)):
                    raise CompileError(
                        f"{self._name} needs {demangle(symbol[1]) or symbol[1]}, which {build.source.name} does not "
                        f"define. Include the file that does, or name its library in {key}.options, as -lNAME."
                    ) from None
                raise NotSupported(f"{self._name} cannot be loaded: {error}") from None

    def call(self, arguments: Sequence[bytes]) -> None:
        raised: list[BaseException] = []

        def answer(what: bytes, numbers: ctypes.Array[ctypes.c_long], count: int) -> bool:
            try:
                numbers[0] = getattr(self, what.decode())(*numbers[:count]) or 0
            except BaseException as error:
                raised.append(error)
            return not raised

        self._library.kb_call((ctypes.c_char_p * len(arguments))(*arguments), _Bed(answer))
        if raised:
            raise raised.pop()

    def declined(self, reason: int) -> None:
        raise NotSupported(f"{self._name}: {text_at(reason)}")

    def threw(self, what: int) -> None:
        raise LauncherError(f"{self._name} threw: {text_at(what)}")

    def returned(self, status: int) -> None:
        raise LauncherError(f"{self._name} returned the status {status}, where 0 is success")

    def left_error(self, code: int, description: int) -> None:
        kind = NotSupported if code in _PAST_A_LIMIT else LauncherError
        raise kind(f"{self._name} left a CUDA error: {text_at(description)}")

    def exited(self, status: int, last_error: int) -> None:
        cause = f", after the CUDA error: {error}" if (error := text_at(last_error)) else ""
        raise LauncherError(f"{self._name} called exit({status}){cause}")

    def aborted(self) -> None:
        raise LauncherError(f"{self._name} called abort()")

    def asserted(self, condition: int, file: int, line: int) -> None:
        raise LauncherError(f"{self._name}: {text_at(file)}:{line}: assertion `{text_at(condition)}` failed")

    def _when_dropped(self, release: Callable[[], object]) -> None:
        weakref.finalize(self, _close, self._library, release).atexit = False


class GpuLibrary(Library):
    def __init__(self, build: Build, binary: Binary, key: str) -> None:
        ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        for name in re.findall(r"(?<!\S)-l((?:cu|nv)\w+)", " ".join(build.options)):
            if not re.match("cuda|culibos", name):  # the driver is loaded, and the runtime is linked
                _load_for_all(name, key)
        super().__init__(build, binary.path, key)
        self._library.kb_reads_back.restype = ctypes.c_bool
        self._when_dropped(self._library.kb_release)

    @property
    def reads_back(self) -> bool:
        """Whether any call so far has copied from the device to the host."""
        return self._library.kb_reads_back()


def text_at(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace")


def _load_for_all(name: str, key: str) -> None:
    try:
        ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path, ctypes.RTLD_GLOBAL)
    except (pathfinder.DynamicLibNotFoundError, RuntimeError):
        raise NotInstalled(f"{key}.options: the library of -l{name} was not found. Install its wheel.") from None


def _close(library: ctypes.CDLL, release: Callable[[], object]) -> None:
    release()
    _ctypes.dlclose(library._handle)
