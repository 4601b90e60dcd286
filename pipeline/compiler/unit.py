"""A translation unit: a build's files as a closed set of texts, which name each other and no file of the user's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipeline.compiler.directives import define_lines, includes, without_comments, without_definitions
from pipeline.compiler.program import Build
from pipeline.compiler.sources import INCLUDE, find_header, is_library, normal, operands
from pipeline.compiler.stand_ins import is_host_header

# Macros that configure a library. It sees no others, so that a define T or BM cannot break its templates.
_FOR_LIBRARIES = re.compile(r"_|NDEBUG$|(KB|KERNELBED|CUDA|CUB|CUTE|CUTLASS|CCCL|LIBCUDACXX|THRUST|NV)_")
_UNDEF = re.compile(r"#[ \t]*undef[ \t]+(\w+)")
_NOTHING = "kernelbed_nothing.cuh"


@dataclass(frozen=True)
class Unit:
    main: str  # the defines, then an include of each forced header and of the source
    headers: dict[str, str]
    libraries: frozenset[str]  # headers that are left to the compiler to find
    host_headers: frozenset[str]  # headers that are read as empty


def sort_defines(build: Build, files: Mapping[Path, str]) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Those that the source never undefines, and those of them that libraries do not see."""
    undefined = {name for text in files.values() for name in _UNDEF.findall(without_comments(text))}
    settled = {name: value for name, value in build.defines if name.isidentifier() and name not in undefined}
    public = {*build.global_defines, *filter(_FOR_LIBRARIES.match, settled)}
    return settled, [(name, value) for name, value in settled.items() if name not in public]


def hidden_from(text: str, defines: list[tuple[str, str]]) -> str:
    """The text, which sees none of the defines and cannot change them."""
    hide = "".join(f"#undef {name}\n" for name, _ in defines)
    return f"{hide}{text}\n{hide}{define_lines(defines)}" if defines else text


def assemble(build: Build, files: Mapping[Path, str]) -> Unit:
    """A build's define takes the place of the source's own, which would otherwise win and make all variants alike."""
    names = {path: f"kernelbed_{number}.cuh" for number, path in enumerate(files)}
    settled, private = sort_defines(build, files)
    normal_folders = {INCLUDE, *(path.parent for path in files)}
    headers = {_NOTHING: "\n"}
    libraries, host_headers = set(), set()
    for_nvrtc = build.compiler == "nvrtc"

    def locate(path: Path) -> Path | None:
        path = path if path.parent in normal_folders else normal(path)
        return path if path in files else None

    def shielded(operand: str, includer: Path) -> str:
        if not private or includer.is_relative_to(INCLUDE):
            return operand
        name = f"kernelbed_shield_{len(headers)}.cuh"
        headers[name] = hidden_from(f"#include {operand}", private)
        return f'"{name}"'

    def local(path: Path, includer: Path) -> str:
        return shielded(f'"{names[path]}"', includer) if path.is_relative_to(INCLUDE) else f'"{names[path]}"'

    def redirect(operand: str, includer: Path) -> str:
        if path := find_header(operand, includer, build, locate):
            return local(path, includer)
        name = operand[1:-1]
        if for_nvrtc and is_host_header(name):
            host_headers.add(name)
            return f'"{_NOTHING}"'
        libraries.add(name)
        return "<stand_ins/cub.cuh>" if for_nvrtc and name == "cub/cub.cuh" else f"<{name}>"

    for path, text in files.items():
        literal = [include for include in includes(text) if not include.is_computed]
        for operand in set(operands(text, build, files.values())) - {include.operand for include in literal}:
            if (target := redirect(operand, path))[1:-1] != operand[1:-1]:
                headers[operand[1:-1]] = f"#include {target}\n"
        for include in reversed(literal):
            target = redirect(include.operand, path)
            if include.operand[1:-1] in libraries and not text[: include.start].rstrip().endswith("("):
                target = shielded(target, path)  # but not inside __has_include(), which must see whether it is there
            text = text[: include.start] + target + text[include.end :]
        text = text if path.is_relative_to(INCLUDE) else without_definitions(text, settled)
        headers[names[path]] = f"{_from_the_top(path)}{text}\n\n"
        for folder in () if for_nvrtc else map(Path.resolve, build.include_dirs):
            if path.is_relative_to(folder):  # an installed library that includes this file must find the same text
                headers.setdefault(str(path.relative_to(folder)), f'#include "{names[path]}"\n')

    main = '#line 1 "kernel.defines"\n' + define_lines(build.defines)
    for name in map(str, build.force_include):
        target = redirect(f'"{name}"', normal(build.source))
        main += f"#include {shielded(target, Path()) if name in libraries else target}\n"
    main += f'#include "{names[normal(build.source)]}"\n'
    return Unit(main, headers, frozenset(libraries), frozenset(host_headers))


def as_one_text(build: Build, files: Mapping[Path, str]) -> str:
    """For a reader: the defines, and then each of the user's files."""
    users = (f"{_from_the_top(path)}{text}\n" for path, text in files.items() if not is_library(path, build))
    return define_lines(build.defines) + "".join(users)


def _from_the_top(path: Path) -> str:
    quoted = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'#line 1 "{quoted}"\n'
