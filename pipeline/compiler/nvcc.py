"""Compiling a build with nvcc, which takes a source as it is, host code and all."""

import os
import re
import resource
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.compiler import signature, toolkit
from pipeline.compiler.cache import scratch_folder
from pipeline.compiler.diagnostics import NAMES, bad_entry, explain
from pipeline.compiler.options import names_a_standard, usual_options
from pipeline.compiler.output import Cubin, Output
from pipeline.compiler.program import Build
from pipeline.compiler.sources import INCLUDE
from pipeline.compiler.stand_ins import STAND_INS
from pipeline.compiler.unit import as_one_text, assemble
from pipeline.errors import CaseError, CompileError, NotInstalled

_SOURCE = "unit.cu"
_HEADERS = "headers"
_SECOND_OPINION_CPU_S = 10
AS_NVRTC = ("--expt-relaxed-constexpr", "--extended-lambda")  # what NVRTC allows unasked
_OPTIONS = (*AS_NVRTC, "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")  # a CPU build of PyTorch lacks the header it turns off
# What C++20 broke: new keywords, `name <` as a template, aggregates, comparisons, char8_t, and what left the library.
_MAY_BE_OLDER = re.compile(
    r"error: (expected|no instance of constructor|more than one operator|.*(char8_t|has no member))"
)
_ADDRESS = re.compile(r"^.* __kb_address_(\d+) = (?:generic\()?([\w$]+).*;$", re.MULTILINE)


@dataclass(frozen=True)
class Job:
    """A folder that holds a build's text as _SOURCE and its headers."""

    build: Build
    arch: str
    files: Mapping[Path, str]
    folder: Path
    library_folders: tuple[Path, ...]

    def compile(self, *arguments: str, cpu_limit_s: int | None = None) -> str:
        """A source that names no standard may be written for ours, or for nvcc's own."""
        try:
            return self.run(*self.build.options, *arguments, _SOURCE, cpu_limit_s=cpu_limit_s)
        except CompileError as error:
            if names_a_standard(self.build) or not _MAY_BE_OLDER.search(str(error)):
                raise
            with suppress(CompileError):
                older = replace(self.build, options=(*self.build.options, "-std=c++17"))
                return replace(self, build=older).compile(*arguments, cpu_limit_s=cpu_limit_s)
            raise

    def run(self, *arguments: str, cpu_limit_s: int | None = None) -> str:
        """Returns nvcc's log. It stays in our process group, and so ends with us."""
        command = [toolkit.nvcc(), target_option(self.arch)]
        command += [f"-I{_HEADERS}", *_OPTIONS, *usual_options(self.build), *arguments]
        # nvcc passes its arguments through a shell, so folders go by the environment.
        environment = os.environ | {
            "CPATH": _search_path("CPATH", *self.build.include_dirs, INCLUDE),
            "CPLUS_INCLUDE_PATH": _search_path("CPLUS_INCLUDE_PATH", *self.library_folders),
            "LIBRARY_PATH": _search_path("LIBRARY_PATH", toolkit.nvcc().parents[1] / "lib"),  # a wheel has no lib64
            "TMPDIR": ".",
            "LC_ALL": "C",
        }
        with subprocess.Popen(
            list(map(str, command)), cwd=self.folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            if cpu_limit_s:
                with suppress(ProcessLookupError):
                    resource.prlimit(process.pid, resource.RLIMIT_CPU, (cpu_limit_s, cpu_limit_s))
            log = process.communicate()[0].decode(errors="replace")
        if "Failed to preprocess host compiler properties" in log:
            cause = log.partition("\n")[0]
            raise NotInstalled(f"kernel.compiler: nvcc cannot run g++ ({cause}). Install it, or set NVCC_CCBIN.")
        if process.returncode:
            raise explain(log or f"nvcc ended with status {process.returncode}", self.build, self.arch, self.files)
        return log

    def ptx(self, name: str) -> str:
        """With the paths of NVIDIA's headers spelt as NVRTC spells them."""
        text = (self.folder / name).read_text(errors="replace")
        return re.sub(r'(?m)(^\s*\.file\s+\d+ ")([^"]+)', lambda line: line[1] + os.path.normpath(line[2]), text)


def target_option(arch: str) -> str:
    return f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}"


@contextmanager
def job(build: Build, arch: str, files: Mapping[Path, str], header: str, ending: str) -> Iterator[Job]:
    """`header` is read before the source, and `ending` after it."""
    unit = assemble(build, files)
    with scratch_folder() as folder:
        for name, text in unit.headers.items():
            if (path := folder / _HEADERS / os.path.normpath(name)).is_relative_to(folder) and ".." not in path.parts:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, errors="replace")
        (folder / _SOURCE).write_text(f'#include <{header}>\n{unit.main}#line 1 "{NAMES}"\n{ending}', errors="replace")
        includes_torch = any(name.startswith(("torch/", "ATen/")) for name in unit.libraries)
        last_resort = (STAND_INS / "for_torch",) if includes_torch else ()
        yield Job(build, arch, files, folder, (*toolkit.nvcc_header_folders(), *last_resort))


def compile_cubin(build: Build, arch: str, files: Mapping[Path, str]) -> Cubin:
    with _kernel_job(build, arch, files) as nvcc:
        nvcc.compile("-ptx")
        ptx = nvcc.ptx("unit.ptx")
        addresses = {int(index): name for index, name in _ADDRESS.findall(ptx)}
        lowered = tuple(addresses.get(index, "") for index in range(2 + len(build.symbols)))
        ptx = _ADDRESS.sub("", ptx)
        if not Output("", b"", ptx, lowered).has_entry(build):
            raise bad_entry(build, files)
        (nvcc.folder / "unit.ptx").write_text(ptx)
        # The file's other kernels cost no more time, and may not fit this architecture.
        log = nvcc.run(*build.options, "-cubin", f"--ptxas-options=--entry={lowered[0]}", "unit.ptx")
        output = Output(log, (nvcc.folder / "unit.cubin").read_bytes(), ptx, lowered)
    return output.describe(build, as_one_text(build, files))


def takes(build: Build, arch: str, files: Mapping[Path, str]) -> bool | None:
    """Whether nvcc compiles it. None if nvcc or a header is not installed, or if it would take long to find out."""
    try:
        with _kernel_job(build, arch, files) as nvcc:
            nvcc.compile("-cubin", cpu_limit_s=_SECOND_OPINION_CPU_S)
    except CompileError as error:
        return None if re.search(r"Killed|signal 9|was not found\. (Run|Install)", str(error)) else False
    except CaseError:
        return None
    return True


def _kernel_job(build: Build, arch: str, files: Mapping[Path, str]) -> AbstractContextManager[Job]:
    """nvcc tells no lowered names, so each is the value of a variable in the PTX."""
    names = signature.name_expressions(build)
    ending = "".join(f"__device__ auto* __kb_address_{index} = {name};\n" for index, name in enumerate(names))
    return job(build, arch, files, "stand_ins/signature.cuh", ending)


def _search_path(variable: str, *folders: Path) -> str:
    return os.pathsep.join(filter(None, [*(str(folder.absolute()) for folder in folders), os.environ.get(variable)]))
