"""Compiling a build for a GPU architecture."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipeline.compiler import nvrtc, signature
from pipeline.compiler.diagnostics import bad_entry, error_count, explain, is_past_a_limit
from pipeline.compiler.directives import without_comments
from pipeline.compiler.program import Build, Parameter, Resources
from pipeline.compiler.sources import is_library
from pipeline.compiler.stand_ins import STAND_INS, stand_ins_for, without_unused_libraries
from pipeline.compiler.toolkit import header_folders
from pipeline.compiler.unit import Unit, assemble

_SURELY_HOST_CODE = re.compile(r"<<<|\bmain\s*\(|\bPYBIND11_MODULE\b")
# --minimal saves a fifth of a small kernel's time, by leaving out textures and the runtime API.
_NEEDS_ALL_BUILT_INS = re.compile(r"\b(cuda[A-Z]|tex(\dD|Cube)|surf(\dD|Cube))")
_FIT_MINIMAL = frozenset({"cuda_fp16.h", "cuda_bf16.h", "math_constants.h"})

# For sources that compiled only at the second try, so that a sweep pays for the first try once.
_needs_adapting: dict[int, bool] = {}


@dataclass(frozen=True)
class Reading:
    """One way to present a source to the compilers."""

    files: Mapping[Path, str]
    stand_ins: tuple[str, ...]  # headers to read first


@dataclass(frozen=True)
class Cubin:
    code: bytes
    ptx: str
    lowered_name: str
    lowered_symbols: dict[str, str]
    parameters: tuple[Parameter, ...]
    resources: Resources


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
            if not _is_the_entry(output, build):
                raise bad_entry(build, files)
            if failures:
                _needs_adapting[source] = adapt
            return _describe(output, build)
        if is_past_a_limit(output.log):
            raise explain(output.log, build, arch, files)
        failures.insert(0 if adapt else len(failures), (reading, output.log))
    adapted, log = failures[0]
    if adapted.files == files:  # there was no host code, so the stand-ins may have done more harm than good
        log = min((log for _, log in failures), key=error_count)
    raise explain(log, build, arch, files)


def _read(build: Build, files: Mapping[Path, str], adapt: bool) -> Reading:
    unit = assemble(build, files)
    if adapt:
        from pipeline.compiler.host_code import device_code, has_host_functions

        # In a file with no sign of host code, whatever NVRTC refuses is a mistake, and must not be blanked.
        if unit.host_headers or has_host_functions(build, files):
            files = device_code(build, files)
        files = without_unused_libraries(files, unit.libraries)
        unit = assemble(build, files)
    elif not unit.host_headers:
        return Reading(files, ())
    texts = (build.entry.partition("<")[2], *(text for path, text in files.items() if not is_library(path, build)))
    return Reading(files, stand_ins_for(texts, unit.host_headers))


def _run_nvrtc(build: Build, arch: str, reading: Reading) -> nvrtc.Output:
    unit = assemble(build, reading.files)
    prelude = "".join(f"#include <{name}>\n" for name in ("stand_ins/signature.cuh", *reading.stand_ins))
    names = [signature.entry_expression(build.entry), signature.signature_expression(build.entry)]
    names += [f"&{symbol}" for symbol in build.symbols]
    return nvrtc.run(prelude + unit.main, unit.headers, _options(build, arch, unit, reading), names)


def _options(build: Build, arch: str, unit: Unit, reading: Reading) -> list[str]:
    options = [f"-arch={arch}", "-default-device", "-device-int128", "-no-cache", "-w"]
    options += ["--ptxas-options=-v", *(f"-I{folder}" for folder in (STAND_INS.parent, *header_folders()))]
    if not any(re.match(r"--?std\b", option) for option in build.options):
        options.append("-std=c++20")
    if not {"-G", "--device-debug", "-lineinfo", "--generate-line-info"} & set(build.options):
        options.append("-lineinfo")
    is_plain = unit.libraries <= _FIT_MINIMAL and len(reading.stand_ins) <= 1
    if is_plain and not any(_NEEDS_ALL_BUILT_INS.search(without_comments(text)) for text in reading.files.values()):
        options.append("-minimal")
    return [*options, *build.options]


def _is_the_entry(output: nvrtc.Output, build: Build) -> bool:
    """NVRTC takes a kernel that is only declared, and ignores template arguments after one that is no template."""
    name = output.lowered[0]
    return f".entry {name}(" in output.ptx and (not build.entry.rstrip().endswith(">") or signature.is_template(name))


def _describe(output: nvrtc.Output, build: Build) -> Cubin:
    name, description, *symbols = output.lowered
    return Cubin(
        code=output.cubin,
        ptx=output.ptx,
        lowered_name=name,
        lowered_symbols=dict(zip(build.symbols, symbols, strict=True)),
        parameters=signature.parameters(description),
        resources=output.resources(name),
    )
