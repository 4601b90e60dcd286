"""Compiler options as people write them for nvcc."""

import re
from dataclasses import replace
from pathlib import Path

from pipeline.compiler.program import Build

_DEFINE = ("-D", "--define-macro")
_FOLDER = ("-I", "--include-path", "-isystem")
_FORCED = ("-include", "--pre-include")
# These concern nvcc's host compiler or linker, are NVRTC's default, or are decided by the device.
_IGNORED_WITH_VALUE = ("-Xcompiler", "--compiler-options", "-gencode", "--generate-code", "-arch", "--gpu-architecture")
_IGNORED = re.compile(
    r"-O\d|-g|--?(expt-)?(relaxed-constexpr|extended-lambda)|-l(cu|m$|nv)\w*|-rdc|--relocatable-device-code|-dc|-dlto"
)
_SEPARATE_VALUE = (
    *_DEFINE,
    *_FOLDER,
    *_FORCED,
    *_IGNORED_WITH_VALUE,
    *("-U", "--undefine-macro", "-Xptxas", "--ptxas-options", "-std", "--std", "-maxrregcount", "--maxrregcount"),
)


def sort_options(build: Build) -> Build:
    """Moves -D, -I and -include into their own fields. A relative path starts at the source's folder."""
    defines, folders, forced, rest = list(build.defines), list(build.include_dirs), list(build.force_include), []
    words = iter(build.options)
    for word in words:
        flag, value = _split(word.strip())
        if not value and flag in _SEPARATE_VALUE:
            value = next(words, "")
        if flag in _DEFINE:
            name, equals, definition = value.partition("=")
            defines.append((name, definition if equals else "1"))
        elif flag in _FOLDER:
            folders.append(build.source.parent / Path(value))
        elif flag in _FORCED:
            forced.append(Path(value))
        elif flag not in _IGNORED_WITH_VALUE and not _IGNORED.fullmatch(flag):
            rest.append(f"{flag}={value}" if value else flag)
    return replace(
        build, defines=tuple(defines), include_dirs=tuple(folders), force_include=tuple(forced), options=tuple(rest)
    )


def _split(word: str) -> tuple[str, str]:
    if word[:2] in ("-D", "-I", "-U"):
        return word[:2], word[2:].lstrip("= ")
    flag, *value = re.split(r"[=\s]\s*", word, maxsplit=1)
    return flag, "".join(value)
