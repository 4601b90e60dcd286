"""From a compiler's log to a status and a message."""

import re
from collections.abc import Mapping
from pathlib import Path

from pipeline.compiler.directives import without_comments
from pipeline.compiler.program import Build
from pipeline.compiler.sources import is_library
from pipeline.compiler.stand_ins import is_host_header
from pipeline.compiler.toolkit import how_to_get
from pipeline.errors import CaseError, CompileError, NotSupported, suggestion

_MOST_LINES = 40
_LONGEST_LINE = 400
NAMES = "__nv_name_map"  # NVRTC's file of the names that we ask for, and ours for nvcc
_PAST_A_LIMIT = re.compile(
    r"^.*\b(?:[eE]rror|fatal)\s*: (.*(?:uses too much|[Rr]egister allocation failed|[Ii]nsufficient registers"
    r"|parameter space overflowed|not supported on \.target|requires \.target).*)",
    re.MULTILINE,
)
_ERROR = re.compile(r"^(.*?)\((\d+)\): ((?:catastrophic )?error|note)\b(?: #[\w-]+)?", re.MULTILINE)
_SYNTAX_ERROR = re.compile(
    r"^(.*?)\((\d+)\): error[^:]*: (?:expected|.* must be a modifiable lvalue|.* is not allowed)", re.M
)
_BEFORE_A_NAME = r"(?:\b(?!return\b|case\b|else\b)\w+>?[\s*&]+|(?:[.,]|->|::)\s*)"
_NOISE = re.compile(
    r"^(ptxas (info|warning|   +\.).*|\d+ (catastrophic )?errors? detected.*|[Cc]ompilation terminated\."
    r"|(In file included| +) from (.*/)?(unit\.cu|kernel\.defines):.*)?\n",
    re.M,
)


def error_count(log: str) -> int:
    return len(_ERROR.findall(log))


def is_past_a_limit(log: str) -> bool:
    return bool(_PAST_A_LIMIT.search(log))


def explain(log: str, build: Build, arch: str, files: Mapping[Path, str]) -> CaseError:
    if limit := _PAST_A_LIMIT.search(log):
        cause = re.sub(r"0x[0-9a-f]+", lambda number: str(int(number[0], 16)), limit[1])
        return NotSupported(f"{build.entry} does not fit {arch}: " + re.sub(r" '?_Z\w+'?", "", cause))
    if option := re.search(r"nvrtc: error: (.*)", log):
        return CompileError(
            f"kernel.options: {option[1]}. NVRTC takes only those of nvcc's options that are for devices."
        )

    if option := re.search(r"nvcc fatal *: (.*)", log):
        return CompileError(f"kernel.options: nvcc says: {option[1]}")

    if library := re.search(r"cannot find (-l\S+?):?\s", log):
        return CompileError(f"kernel.options: the linker cannot find {library[1]}. Give its folder with -L.")

    in_source, _, in_names = re.sub(rf" at line \d+ of {NAMES}", "", log).partition(f"{NAMES}(")
    message = _NOISE.sub("", _ERROR.sub(r"\1:\2: \3", in_source) + "\n").strip()
    if not message:
        symbol = next((name for name in build.symbols if re.search(rf"&{re.escape(name)};?\n", in_names)), None)
        if symbol:
            return CompileError(
                f"kernel.constants: {build.source} has no __constant__ or __device__ variable {symbol}."
            )
        return _bad_launcher(build, in_names) if build.is_launcher else bad_entry(build, files, in_names)
    lines = [line[:_LONGEST_LINE] + " ..." * (len(line) > _LONGEST_LINE) for line in message.splitlines()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES} more lines"]
    return CompileError("\n".join([*lines, *_remedies(log, build, files)]))


def bad_entry(build: Build, files: Mapping[Path, str], log: str = "") -> CompileError:
    from pipeline.compiler.host_code import kernel_declarations

    kernels = kernel_declarations(files)
    name = re.split(r"[<(]", build.entry)[0].strip().removeprefix("::")
    if name not in kernels:
        choices = f"It has: {', '.join(kernels)}." if kernels else "It has no __global__ function at all."
        nearest = hint if (hint := suggestion(name, kernels)).startswith("Did") else ""
        return CompileError(f"kernel.entry: {build.source} has no kernel {name}. {choices} {nearest}".strip())
    cause = f" ({undefined[0]})" if (undefined := re.search(r'identifier "\w+" is undefined', log)) else ""
    return CompileError(
        f"kernel.entry: {build.entry} does not name one kernel that {build.source} defines{cause}. "
        f"Give a template all its arguments, as in {name}<64, float>, and an overload its parameter types, as in "
        f"{name}(float*, int); and check any #if around it. It declares:\n  " + "\n  ".join(kernels[name])
    )


def _bad_launcher(build: Build, log: str) -> CompileError:
    cause = f" ({undefined[0]})" if (undefined := re.search(r'identifier "\w+" is undefined', log)) else ""
    return CompileError(
        f"kernel.launcher: {build.entry} does not name one host function of {build.source}{cause}. Give its "
        "namespace; give a template all its arguments, and an overload its parameter types, as in run(float*, int)."
    )


def _remedies(log: str, build: Build, files: Mapping[Path, str]) -> list[str]:
    if header := re.search(r"fatal error: (.*): No such file or directory", log):
        return [f"{header[1]} was not found. {how_to_get(header[1])}"]
    if header := re.search(r'cannot open source file "(.*)"', log):
        if is_host_header(header[1]):
            return [
                f"A library header needs the host's <{header[1]}>, so NVRTC cannot compile it. Include a narrower one."
            ]
        return [f"{header[1]} was not found. {how_to_get(header[1])}"]
    users = (text for path, text in files.items() if not is_library(path, build))
    parameters = " ".join(match for text in users for match in re.findall(r"\btemplate\s*<([^;{(]*)", text))
    garbled = " ".join(
        "".join(without_comments(files.get(Path(path), "")).split("\n")[int(line) - 1 : int(line)])
        for path, line in _SYNTAX_ERROR.findall(log)
    )
    remedies = []
    for name, value in build.defines:
        if re.search(rf"\b(int|unsigned|uint|bool|size_t|class|typename)\s+{re.escape(name)}\b", parameters):
            remedies.append(
                f"{name} is defined as a macro, and is also a template parameter. Use it in kernel.entry, or rename it."
            )
        elif re.search(rf"{_BEFORE_A_NAME}{re.escape(name)}\b", garbled):
            remedies.append(
                f"The param {name} became a macro, so this {name} reads as {value}. Rename it, or list in "
                "kernel.defines the params that are to be macros; [] is none."
            )
    return remedies
