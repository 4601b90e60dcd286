"""What a Python subject raises, as a case's status and a message with the user's own frames."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import CaseError, CompileError, KernelbedError, NotInstalled, NotSupported, Status
from pipeline.tensor.functions import importing_beside

_LIBRARY_FOLDERS = (Path(__file__).parents[2], Path(sysconfig.get_path("stdlib")))
_MOST_FRAMES = 20


class PythonError(CaseError):
    status = Status.RUNTIME_ERROR


# By the name of any class that it derives from, so that no library has to be imported.
_MEANINGS: dict[str, type[CaseError]] = {
    "ModuleNotFoundError": NotInstalled,
    "NotImplementedError": NotSupported,
    "MemoryError": NotSupported,
    "OutOfMemoryError": NotSupported,  # PyTorch
    "OutOfResources": NotSupported,  # Triton
    "SyntaxError": CompileError,
    "CompilationError": CompileError,  # Triton
    "CompileException": CompileError,  # CuPy
}


@contextmanager
def subjects_code(path: Path, key: str) -> Iterator[None]:
    try:
        with importing_beside(path):
            yield
    except KernelbedError:
        raise
    except (Exception, SystemExit) as error:
        meaning = next((_MEANINGS[kind.__name__] for kind in type(error).__mro__ if kind.__name__ in _MEANINGS), None)
        message = f"{key}: {_told(error, path)}"
        if isinstance(error, AttributeError | TypeError) and "numpy.ndarray" in str(error):
            message += f"\nIf it is written for PyTorch or CuPy, say so in {key.removesuffix('.python')}.arrays."
        raise (meaning or PythonError)(message) from None


def _told(error: BaseException, path: Path) -> str:
    """The cause on the first line, the rest of its text, and then the frames."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(Path(frame.filename), path)]
    place = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: " if frames else ""
    cause = f"{type(error).__name__}: {str(error).strip()}".removesuffix(": ")
    return f"{place}{cause}\n{''.join(traceback.format_list(frames[-_MOST_FRAMES:]))}".rstrip()


def _is_users(file: Path, path: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & {*file.parts} or any(map(file.is_relative_to, _LIBRARY_FOLDERS))
    return file == path or (file.is_absolute() and not is_installed)
