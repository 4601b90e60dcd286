"""A kernel's name and parameters, by way of stand_ins/signature.cuh."""

import ctypes
import re
from functools import cache
from typing import get_args, get_type_hints

from pipeline.compiler.program import Build, Parameter

KINDS = get_args(get_type_hints(Parameter)["kind"])
_OVERLOAD = re.compile(r"\s*([\w:]+\s*(?:<.*>)?)\s*\((.*)\)\s*", re.DOTALL)


def name_expressions(build: Build) -> list[str]:
    """C++ for the addresses of the kernel, its signature and its symbols. `scale(float*, int)` picks an overload."""
    overload = _OVERLOAD.fullmatch(build.entry)
    kernel = f"static_cast<void (*)({overload[2]})>({overload[1]})" if overload else build.entry
    return [kernel, f"__kb::__signature<decltype(__kb::__describe({kernel}))>", *(f"&{each}" for each in build.symbols)]


def launcher_expression(entry: str) -> str:
    """C++ for a host function's address, by way of launcher/call.cuh."""
    overload = _OVERLOAD.fullmatch(entry)
    return f"__kb::__overload<{overload[2]}>::__of({overload[1]})" if overload else f"__kb::__only({entry})"


def parameters(lowered_signature: str) -> tuple[Parameter, ...]:
    codes = lowered_signature.partition("__codes")[2].partition("__types")[0]
    numbers = [int(number) for number in re.findall(r"Li(\d+)E", codes)]
    kinds, sizes = [KINDS[code] for code in numbers[: len(numbers) // 2]], numbers[len(numbers) // 2 :]
    if readable := demangle(lowered_signature):
        names = [_const_first(name) for name in _arguments(readable.partition("__types<")[2])]
    else:  # the demangler refuses very long names
        names = ["void*" if kind == "pointer" else kind for kind in kinds]
    return tuple(Parameter(*fields) for fields in zip(names, kinds, sizes, strict=True))


def is_template(lowered_name: str) -> bool:
    if not lowered_name.startswith("_Z") or not (name := demangle(lowered_name)):
        return lowered_name.startswith("_Z")
    while not name.endswith("()") and (simpler := re.sub(r"\([^()]*\)(?!$)", "_", name)) != name:
        name = simpler
    return name.rpartition("(")[0].endswith(">")


def _arguments(text: str) -> list[str]:
    """The template arguments up to the closing bracket."""
    arguments, depth, start = [], 0, 0
    for at, character in enumerate(text):
        depth += (character in "<([{") - (character in ">)]}")
        if depth < 0 or (depth == 0 and character == ","):
            arguments.append(text[start:at].strip())
            start = at + 1
        if depth < 0:
            break
    return [argument for argument in arguments if argument]


def _const_first(name: str) -> str:
    """`float const*` as `const float*`."""
    return re.sub(r"^([\w: ]+?(?:<.*>)?) (const volatile|const|volatile)(?=[*&]| [(\[])", r"\2 \1", name)


@cache
def _cxx_library() -> ctypes.CDLL:
    library = ctypes.CDLL("libstdc++.so.6")  # NumPy needs it too
    library.free.argtypes = [ctypes.c_void_p]
    return library


def demangle(name: str) -> str | None:
    function = _cxx_library()["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    if not (text := function(name.encode(), None, None, ctypes.byref(ctypes.c_int()))):
        return None
    readable = ctypes.string_at(text).decode()
    _cxx_library().free(text)
    return readable
