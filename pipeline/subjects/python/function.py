"""A subject that is a user's Python function."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

from pipeline.config.files import digest, locate_function, with_imports
from pipeline.config.names import Names
from pipeline.config.schema import Config, KernelConfig
from pipeline.errors import ConfigError
from pipeline.subjects.protocol import Site, Staged, Subject, TensorPlan
from pipeline.subjects.python.arrays import Arrays, arrays_of
from pipeline.subjects.python.raised import subjects_code
from pipeline.subjects.python.returned import Outputs
from pipeline.tensor.functions import load_function, parameter_name, with_arguments

_KEYS = ("python", "arrays", "name", "params", "compile_timeout_s")
_UNSET = KernelConfig()


@dataclass(frozen=True, kw_only=True)
class PythonFunction(Subject):
    path: Path
    function: str
    digest: str  # of the file, so that an edit makes a different subject
    arrays: str
    values: tuple[tuple[str, object], ...]
    outputs: tuple[str, ...]
    key: str

    def bind(self, site: Site) -> Staged:
        """Calls it once, so that whatever it compiles is compiled. That call may leave anything in the tensors."""
        key = f"{self.key}.python"
        with site.compiling(f"the first call of {self.path.name}:{self.function}"):
            arrays = arrays_of(self.arrays, site.device.facts, f"{self.key}.arrays")
            arrays.begin_case()
            function = load_function(self.path, self.function, key, subjects_code)
            available = {parameter_name(name): partial(dict(self.values).get, name) for name, _ in self.values}
            available |= {parameter_name(name): partial(arrays.view, ref) for name, ref in site.tensors.items()}
            with subjects_code(self.path, key):
                bound = with_arguments(function, available, f"{key}: {self.path.name}:{self.function}")
                call = _Call(bound, Outputs(arrays, site.tensors, self.outputs, key), self.path, key)
            if site.device.facts.is_gpu:
                return _on_gpu(call, arrays)
            call.run()
            call.collect()
            return Staged(call.run, call.collect)

    def describe(self) -> str:
        return f"{self.path.name}:{self.function}, {self.arrays} {sys.modules[self.arrays].__version__}"


@dataclass
class _Call:
    function: Callable[[], object]
    outputs: Outputs
    path: Path
    key: str
    result: object = None

    def run(self) -> None:
        self.result = None  # so that two results are never held at once
        with subjects_code(self.path, self.key):
            self.result = self.function()

    def collect(self) -> None:
        with subjects_code(self.path, self.key):
            self.outputs.collect(self.result)


def _on_gpu(call: _Call, arrays: Arrays) -> Staged:
    from pipeline.device.cuda.capture import Recording, run_alone

    run_and_wait = partial(run_alone, call.run)
    with arrays.side_stream() as stream:
        run_and_wait()
        call.collect()
        call.result = None
        arrays.release_memory()
        try:
            with arrays.private_memory() as memory:
                return Staged(Recording(stream, call.run, memory), call.collect)
        except Exception as error:  # it ran a moment ago, so only the capture can be at fault
            obstacle = str(error).removeprefix(f"{call.key}: ").partition("\n")[0]
    arrays.forget_error()
    return Staged(
        run_and_wait, call.collect, f"Python's launch cost, since no CUDA graph could be captured: {obstacle}"
    )


def plan_function(
    kernel: KernelConfig, config: Config, names: Names, tensors: Mapping[str, TensorPlan], key: str
) -> PythonFunction:
    for field in fields(kernel):
        if field.name not in _KEYS and getattr(kernel, field.name) != getattr(_UNSET, field.name):
            raise ConfigError(f"{key}.{field.name}: this is for CUDA, and {key}.python is given. Keep one of them.")
    path, function = locate_function(kernel.python or "", config.folder, f"{key}.python")
    version = digest(path, f"{key}.python")
    # Names that its files never mention stay out, so that a sweep of the kernel's params checks a baseline once.
    text = b"".join(file.read_bytes() for file in with_imports(path))
    given = (*config.problem, *kernel.params)
    return PythonFunction(
        name=kernel.name or function,
        params={param: names[param] for param in kernel.params},
        files=(path,),
        path=path,
        function=function,
        digest=version,
        arrays=kernel.arrays,
        values=tuple((name, value) for name, value in names.items() if name in given or name.encode() in text),
        outputs=tuple(name for name, tensor in tensors.items() if tensor.role in ("output", "inout")),
        key=key,
    )
