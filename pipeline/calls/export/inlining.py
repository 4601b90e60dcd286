"""A build's sources as one text, with its own headers in place and only libraries left to include."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pipeline.compiler.directives import define_lines, includes, macros, without_comments, without_definitions
from pipeline.compiler.host_code import device_code, has_host_functions
from pipeline.compiler.program import Build
from pipeline.compiler.sources import INCLUDE, find_header, is_library, normal, operands
from pipeline.compiler.stand_ins import stand_ins_for
from pipeline.compiler.unit import assemble, hidden_from, sort_defines

_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*\n?", re.MULTILINE)
_GUARDED = re.compile(r"\s*#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b.*#\s*endif\s*", re.DOTALL)
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(if|endif)", re.MULTILINE)
_COMES_WITH_NVCC = re.compile(r"\w+|(assert|float|inttypes|limits|math|std\w+|string|cuda|cuda_runtime\w*)\.h")
_OF_TORCH = re.compile("(torch|ATen|c10|THC)/")


class Inlined:
    """In a `namespace`, its libraries are listed apart, since they must be included outside it."""

    def __init__(self, build: Build, files: Mapping[Path, str], namespace: str | None) -> None:
        self._build, self._namespace, self._done = build, namespace, set[Path]()
        self._settled, self._private = sort_defines(build, files)
        self._dropped: set[str] = set()
        self.libraries: dict[str, None] = {}
        implied: list[str] = []
        if build.compiler == "nvrtc":  # which saw no host code, and took what it needed of host headers from stand-ins
            headers = assemble(build, files).host_headers
            files = device_code(build, files) if headers or has_host_functions(build, files) else files
            texts = tuple(text for path, text in files.items() if not is_library(path, build))
            stand_ins = stand_ins_for(texts, headers)
            implied = [f"<{name}>" for name in stand_ins if not name.startswith("stand_ins/")]
            uses_torch = "stand_ins/torch.cuh" in stand_ins
            needed = (
                name for name in headers if _COMES_WITH_NVCC.fullmatch(name) or (uses_torch and _OF_TORCH.match(name))
            )
            self._dropped = set(headers) - set(needed)
        self._files = files
        source = normal(build.source)
        forced = (*implied, *(f'"{name}"' for name in build.force_include))
        self._body = "".join(self._included(each, source, (), False) + "\n" for each in forced)
        self._body += self._text(source, (), False)

    def text(self, ending: str) -> str:
        """`ending` sees its names and macros. No macro of its own outlasts it."""
        body = re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)[ \t]+$", "", self._body))
        has_main = re.search(r"\bint\s+main\s*\(", without_comments(body))
        defines = (*self._build.defines, *([("main", "unused_main")] if has_main else []))
        text = f"{define_lines(defines)}\n{body.strip()}\n\n{ending}"
        names = dict.fromkeys(macro.name for macro in macros(text))
        if self._namespace:
            libraries = "".join(f"#if __has_include({each})\n#include {each}\n#endif\n" for each in self.libraries)
            text = f"{libraries}namespace {self._namespace} {{\n\n{text}\n}}  // namespace {self._namespace}\n"
        return text + "".join(f"#undef {name}\n" for name in names)

    def _text(self, path: Path, open_files: tuple[Path, ...], is_conditional: bool) -> str:
        text = self._files[path]
        code = without_comments(text)
        is_guarded, has_pragma = bool(_GUARDED.fullmatch(code)), bool(_ONCE.search(code))
        if path in self._done or (path in open_files and (is_guarded or has_pragma)) or open_files.count(path) > 1:
            return ""
        if (is_guarded or has_pragma) and not is_conditional:
            self._done.add(path)
        if not path.is_relative_to(INCLUDE):
            text = without_definitions(text, self._settled)
        text = _ONCE.sub("", "".join(self._pieces(text, path, (*open_files, path), is_conditional, is_guarded)))
        if has_pragma and path not in self._done:  # it may come again under another condition
            guard = f"KB_INCLUDED_{list(self._files).index(path)}"
            text = f"#ifndef {guard}\n#define {guard}\n{text}\n#endif"
        return f"\n{comment(f'---- {path.name} ----')}{text}\n"

    def _pieces(
        self, text: str, path: Path, open_files: tuple[Path, ...], is_conditional: bool, is_guarded: bool
    ) -> Iterator[str]:
        code, end = without_comments(text), 0
        for include in includes(text):
            start = code.rfind("#", 0, include.start)
            if not code[start : include.start].lstrip("# \t").startswith("include"):
                if self._locate(include.operand, path):  # in __has_include(), of a file that is inlined
                    yield f"{text[end : include.start]}<cuda_runtime.h>"
                    end = include.end
                continue
            depth = sum(1 if word == "if" else -1 for word in _CONDITION.findall(code, 0, start)) - is_guarded
            choices = list(operands(code[start : include.end], self._build, self._files.values()))
            operand = choices[0] if len(choices) == 1 else include.operand
            yield text[end:start] + self._included(operand, path, open_files, is_conditional or depth > 0)
            end = include.end
        yield text[end:]

    def _included(self, operand: str, includer: Path, open_files: tuple[Path, ...], is_conditional: bool) -> str:
        if path := self._locate(operand, includer):
            text = self._text(path, open_files, is_conditional)
            is_ours = path.is_relative_to(INCLUDE) and not (self._namespace or includer.is_relative_to(INCLUDE))
            return hidden_from(text, self._private) if text and is_ours else text
        if operand[1:-1] in self._dropped:
            return ""
        if self._namespace:
            self.libraries[operand] = None
            return ""
        return hidden_from(f"#include {operand}", self._private)

    def _locate(self, operand: str, includer: Path) -> Path | None:
        return find_header(
            operand, includer, self._build, lambda path: found if (found := normal(path)) in self._files else None
        )


def comment(text: str) -> str:
    """No line of it can end in a backslash, or otherwise become code."""
    return "".join(f"// {line}".rstrip("\\ \t") + "\n" for line in text.splitlines())
