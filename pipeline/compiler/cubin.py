"""Compiling a build with NVRTC, which takes only device code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.compiler import nvcc, nvrtc, signature
from pipeline.compiler.diagnostics import bad_entry, error_count, explain, is_past_a_limit
from pipeline.compiler.directives import without_comments
from pipeline.compiler.options import usual_options
from pipeline.compiler.output import Cubin, Output
from pipeline.compiler.program import Build
from pipeline.compiler.sources import is_library
from pipeline.compiler.stand_ins import STAND_INS, stand_ins_for, without_unused_libraries
from pipeline.compiler.toolkit import header_folders
from pipeline.compiler.unit import Unit, as_one_text, assemble
from pipeline.errors import CaseError

_SURELY_HOST_CODE = re.compile(r"<<<|\bmain\s*\(|\bPYBIND11_MODULE\b")
# --minimal saves a fifth of a small kernel's time, by leaving out textures and the runtime API.
_NEEDS_ALL_BUILT_INS = re.compile(r"\b(cuda[A-Z]|tex(\dD|Cube)|surf(\dD|Cube))")
_FIT_MINIMAL = frozenset({"cuda_fp16.h", "cuda_bf16.h", "math_constants.h"})
# After some options, such as -G and -Ofc=max, NVRTC makes worse code for the rest of its process's life.
_LEAVES_NO_TRACE = re.compile(
    r"--?(std|U|lineinfo|use_fast_math|fmad|ftz|prec-(div|sqrt)|maxrregcount|restrict|extra-device-vectorization)(=.*)?"
)

# For sources that compiled only at the second try, so that a sweep pays for the first try once.
_needs_adapting: dict[int, bool] = {}
_nvcc_takes: dict[int, bool | None] = {}  # likewise, by source and error


@dataclass(frozen=True)
class Reading:
    """One way to present a source to the compilers."""

    files: Mapping[Path, str]
    stand_ins: tuple[str, ...]  # headers to read first


def compile_cubin(build: Build, arch: str, files: Mapping[Path, str]) -> Cubin:
    """A source is written either for NVRTC, and taken as it is, or for nvcc, and adapted. The likelier goes first."""
    source = hash(tuple(files.values()))
    users_code = (without_comments(text) for path, text in files.items() if not is_library(path, build))
    adapt_first = _needs_adapting.get(source, any(map(_SURELY_HOST_CODE.search, users_code)))
    failures: list[tuple[Reading, str]] = []
    for adapt in (adapt_first, not adapt_first):
        reading = _read(build, files, adapt)
        if failures and reading == failures[0][0]:
            break
        output = _run_nvrtc(build, arch, reading)
        if output.cubin:
            if not output.has_entry(build):
                raise bad_entry(build, files)
            if failures:
                _needs_adapting[source] = adapt
            return output.describe(build, as_one_text(build, reading.files))
        if is_past_a_limit(output.log):
            raise explain(output.log, build, arch, files)
        failures.insert(0 if adapt else len(failures), (reading, output.log))
    adapted, log = failures[0]
    if adapted.files == files:  # there was no host code, so the stand-ins may have done more harm than good
        log = min((log for _, log in failures), key=error_count)
    raise _with_way_out(explain(log, build, arch, files), build, arch, files)


def _with_way_out(error: CaseError, build: Build, arch: str, files: Mapping[Path, str]) -> CaseError:
    """Names nvcc, unless that refuses the source too."""
    attempt = hash((build.entry.partition("<")[0], build.options, *files.values(), str(error)))
    if attempt not in _nvcc_takes:
        _nvcc_takes[attempt] = nvcc.takes(replace(build, compiler="nvcc"), arch, files)
    if _nvcc_takes[attempt] is False:
        return error
    if _nvcc_takes[attempt]:
        return type(error)(f"{error}\nnvcc compiles this source. Use kernel.compiler=nvcc.")
    return type(error)(f"{error}\nThis is NVRTC's error. If nvcc compiles the source, use kernel.compiler=nvcc.")


def _read(build: Build, files: Mapping[Path, str], adapt: bool) -> Reading:
    unit = assemble(build, files)
    if adapt:
        from pipeline.compiler.host_code import device_code, has_host_functions, with_plain_lambdas

        # In a file with no sign of host code, whatever NVRTC refuses is a mistake, and must not be blanked.
        if unit.host_headers or has_host_functions(build, files):
            files = device_code(build, files)
        files = without_unused_libraries(with_plain_lambdas(build, files), unit.libraries)
        unit = assemble(build, files)
    elif not unit.host_headers:
        return Reading(files, ())
    texts = (build.entry.partition("<")[2], *(text for path, text in files.items() if not is_library(path, build)))
    return Reading(files, stand_ins_for(texts, unit.host_headers))


def _run_nvrtc(build: Build, arch: str, reading: Reading) -> Output:
    unit = assemble(build, reading.files)
    prelude = "".join(f"#include <{name}>\n" for name in ("stand_ins/signature.cuh", *reading.stand_ins))
    names = signature.name_expressions(build)
    run = nvrtc.run if all(map(_LEAVES_NO_TRACE.fullmatch, build.options)) else nvrtc.run_apart
    return run(prelude + unit.main, unit.headers, _options(build, arch, unit, reading), names)


def _options(build: Build, arch: str, unit: Unit, reading: Reading) -> list[str]:
    options = [f"-arch={arch}", "-default-device", "-device-int128", "-no-cache", *usual_options(build)]
    options += [f"-I{folder}" for folder in (STAND_INS.parent, *header_folders())]
    is_plain = unit.libraries <= _FIT_MINIMAL and len(reading.stand_ins) <= 1
    if is_plain and not any(_NEEDS_ALL_BUILT_INS.search(without_comments(text)) for text in reading.files.values()):
        options.append("-minimal")
    return [*options, *build.options]
