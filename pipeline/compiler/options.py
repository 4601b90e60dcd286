"""Compiler options as people write them for nvcc."""

import re
from dataclasses import replace
from pathlib import Path

from pipeline.compiler.program import Build

_DEFINE = ("-D", "--define-macro")
_FOLDER = ("-I", "--include-path", "-isystem")
_FORCED = ("-include", "--pre-include")
_FOR_HOST_COMPILER = ("-Xcompiler", "--compiler-options")
_ARCHITECTURE = ("-gencode", "--generate-code", "-arch", "--gpu-architecture")  # the device decides
_SEPARATE_COMPILATION = r"-rdc|--relocatable-device-code|-dc|-dlto"
# These concern nvcc's host compiler or linker, or are NVRTC's default.
_ONLY_FOR_NVCC = r"-O\d|-g|--?(expt-)?(relaxed-constexpr|extended-lambda)|-l(?!ineinfo)\w+|-L"
_IGNORED = {
    "nvcc": re.compile("|".join((*_ARCHITECTURE, _SEPARATE_COMPILATION))),
    "nvrtc": re.compile("|".join((*_ARCHITECTURE, _SEPARATE_COMPILATION, *_FOR_HOST_COMPILER, _ONLY_FOR_NVCC))),
}
_SEPARATE_VALUE = (
    *_DEFINE,
    *_FOLDER,
    *_FORCED,
    *_FOR_HOST_COMPILER,
    *_ARCHITECTURE,
    "-L",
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
        elif not _IGNORED[build.compiler].fullmatch(flag):
            value = str(build.source.absolute().parent / value) if flag == "-L" else value
            rest.append(f"{flag}={value}" if value else flag)
    given = (name for name, _ in defines[len(build.defines) :] if build.compiler == "nvcc")
    return replace(
        build,
        defines=tuple(defines),
        global_defines=(*build.global_defines, *given),
        include_dirs=tuple(folders),
        force_include=tuple(forced),
        options=tuple(rest),
    )


def usual_options(build: Build) -> list[str]:
    """For either compiler: no warnings, a report of resources, and what the build's own options leave open."""
    options = ["-w", "--ptxas-options=-v"]
    if not names_a_standard(build):
        options.append("-std=c++20")
    if not {"-G", "--device-debug", "-lineinfo", "--generate-line-info"} & set(build.options):
        options.append("-lineinfo")
    return options


def names_a_standard(build: Build) -> bool:
    return any(re.match(r"--?std\b", option) for option in build.options)


def _split(word: str) -> tuple[str, str]:
    if word[:2] in ("-D", "-I", "-L", "-U"):
        return word[:2], word[2:].lstrip("= ")
    flag, *value = re.split(r"[=\s]\s*", word, maxsplit=1)
    return flag, "".join(value)
