"""Compiling a build for a GPU architecture."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipeline.device import nvrtc, signature
from pipeline.device.diagnostics import explain
from pipeline.device.program import Build, Parameter, Resources
from pipeline.device.stand_ins import STAND_INS
from pipeline.device.toolkit import header_folders
from pipeline.device.unit import assemble


@dataclass(frozen=True)
class Cubin:
    code: bytes
    lowered_name: str
    lowered_symbols: dict[str, str]
    parameters: tuple[Parameter, ...]
    resources: Resources
    has_clusters: bool
    files: Mapping[Path, str]  # the text that compiled
    stand_ins: tuple[str, ...]  # and what was read before it


def compile_cubin(build: Build, arch: str, files: Mapping[Path, str]) -> Cubin:
    unit = assemble(build, files)
    stand_ins = ("c_library.cuh",) if unit.has_host_headers else ()
    prelude = "".join(f"#include <stand_ins/{name}>\n" for name in ("signature.cuh", *stand_ins))
    options = [f"-arch={arch}", "-default-device", "-no-source-include", "-no-cache", "--ptxas-options=-v"]
    options += [f"-I{folder}" for folder in (STAND_INS.parent, *header_folders())]
    if not any(re.match(r"--?std\b", option) for option in build.options):
        options.append("-std=c++20")
    names = [signature.entry_expression(build.entry), signature.signature_expression(build.entry)]
    names += [f"&{symbol}" for symbol in build.symbols]
    output = nvrtc.run(prelude + unit.main, unit.headers, [*options, *build.options], names)
    if not output.cubin:
        raise explain(output.log, build, arch, files)
    name, description, *symbols = output.lowered
    return Cubin(
        code=output.cubin,
        lowered_name=name,
        lowered_symbols=dict(zip(build.symbols, symbols, strict=True)),
        parameters=signature.parameters(description),
        resources=output.resources(name),
        has_clusters="cluster" in output.directives(name),
        files=files,
        stand_ins=stand_ins,
    )
