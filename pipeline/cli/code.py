"""A case's code as text, from the results file alone."""

import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import PurePath

from cuda import pathfinder

from pipeline.errors import ConfigError, KernelbedError
from pipeline.measure.machine_code import functions_of
from pipeline.results.reader import Results

_FILE = re.compile(r'^#line 1 "(.*)"\n', re.MULTILINE)
_SECTION = re.compile(r"^//-+ (\S+) +-+$", re.MULTILINE)
_PLACES = re.compile(r"(?:^\s*//## File .*\n)+", re.MULTILINE)
_PLACE = re.compile(r'File "(.*?)", line (\d+)')
_DIRECTIVE = re.compile(r"^\s+\.\w.*\n|^\.text\..*\n", re.MULTILINE)
_MOST_CALLERS = 3


def listings(results: Results, case: str, kind: str) -> list[str]:
    """The sass, ptx or source of each of the case's kernels."""
    record = results.record(case)
    if not record.outcome.code:
        raise ConfigError(
            f"--{kind}: {results.path} holds no code for case {record.case}, which is {record.outcome.status}. A case "
            "has none if it did not compile, ran a library or Python, or was recorded by an earlier release."
        )
    texts = []
    for kernel, stored in record.outcome.code.items():
        code = {name: results.tensor(tensor).tobytes() for name, tensor in stored.items()}
        source = code["source"].decode(errors="replace")
        if kind == "sass":
            texts.append(_sass(code["cubin"], kernel.partition(":")[2], source))
        else:
            texts.append(code[kind].decode(errors="replace"))
    return list(dict.fromkeys(texts))


def _sass(cubin: bytes, entry: str, source: str) -> str:
    _, *parts = _FILE.split(source)
    files = {
        re.sub(r"\\(.)", r"\1", path): text.split("\n") for path, text in zip(parts[::2], parts[1::2], strict=True)
    }
    _, *parts = _SECTION.split(_disassembled(cubin))
    wanted = functions_of(cubin, entry)
    bodies = (body for name, body in zip(parts[::2], parts[1::2], strict=True) if name.removeprefix(".text.") in wanted)
    latest = ""

    def source_line(match: re.Match[str]) -> str:
        nonlocal latest
        line, earlier = _source_line(_PLACE.findall(match[0]), files), latest
        latest = line
        return "" if line == earlier else line

    return "\n".join(_PLACES.sub(source_line, _DIRECTIVE.sub("", body)).strip("\n") + "\n" for body in bodies)


def _source_line(places: list[tuple[str, str]], files: dict[str, list[str]]) -> str:
    """The innermost line that is the user's own, and those that it was inlined into."""
    (path, line), *callers = [place for place in places if place[0] in files] or places[-1:]
    text = ""
    with suppress(LookupError):
        text = files[path][int(line) - 1].strip()
    origin = ", ".join(f"{PurePath(path).name}:{line}" for path, line in callers[:_MOST_CALLERS])
    return f"// {PurePath(path).name}:{line}{f' (from {origin})' if callers else ''}: {text}".rstrip() + "\n"


def _disassembled(cubin: bytes) -> str:
    if not (nvdisasm := pathfinder.find_nvidia_binary_utility("nvdisasm")):
        raise KernelbedError("--sass: nvdisasm was not found. Run: pip install nvidia-cuda-nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [nvdisasm, "--print-code", "--print-line-info-inline", file.name]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise KernelbedError(f"--sass: nvdisasm cannot read this case's cubin: {result.stderr.strip()}")
    return result.stdout
