"""What either compiler gives back, and what it says of the entry."""

import re
from dataclasses import dataclass

from pipeline.compiler import signature
from pipeline.compiler.program import Build, Parameter, Resources


@dataclass(frozen=True)
class Cubin:
    code: bytes
    ptx: str
    source: str  # as the compiler saw it
    lowered_name: str
    lowered_symbols: dict[str, str]
    parameters: tuple[Parameter, ...]
    resources: Resources


@dataclass(frozen=True)
class Output:
    log: str
    cubin: bytes = b""  # empty if it failed
    ptx: str = ""
    lowered: tuple[str, ...] = ()  # the entry, its signature, and the build's symbols

    def directives(self, kernel: str) -> str:
        """What the PTX says of a kernel between its parameters and its body."""
        start = self.ptx.index(f".entry {kernel}(")
        return self.ptx[self.ptx.index(")", start) : self.ptx.index("{", start)]

    def resources(self, kernel: str) -> Resources:
        report = self.log.partition(f"Compiling entry function '{kernel}'")[2].partition("Compiling entry function")[0]

        def number(pattern: str) -> int:
            return int(match[1]) if (match := re.search(pattern, report)) else 0

        bounds = re.search(r"\.(?:maxntid|reqntid) (\d+)(?:, (\d+), (\d+))?", self.directives(kernel))
        return Resources(
            registers=number(r"Used (\d+) registers"),
            spill_bytes=number(r"(\d+) bytes spill stores"),
            static_shared_bytes=number(r"(\d+) bytes smem"),
            max_threads=int(bounds[1]) * int(bounds[2] or 1) * int(bounds[3] or 1) if bounds else None,
        )

    def has_entry(self, build: Build) -> bool:
        """A compiler takes a kernel that is only declared, and ignores template arguments after one that has none."""
        name = self.lowered[0]
        return f".entry {name}(" in self.ptx and (not build.entry.rstrip().endswith(">") or signature.is_template(name))

    def describe(self, build: Build, source: str) -> Cubin:
        name, description, *symbols = self.lowered
        lowered_symbols = dict(zip(build.symbols, symbols, strict=True))
        parameters = signature.parameters(description)
        return Cubin(self.cubin, self.ptx, source, name, lowered_symbols, parameters, self.resources(name))
