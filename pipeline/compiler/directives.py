"""What a file's preprocessor lines say, in every branch: no condition is evaluated."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

_COMMENT_OR_LITERAL = re.compile(
    r"""(?P<comment>//(?:\\\n|[^\n])*|/\*.*?\*/)
      | \bR"(?P<fence>[^()\s]{0,16})\(.*?\)(?P=fence)" | "(?:\\.|[^"\\\n])*" | '(?:\\.[0-9a-fA-F]*|[^'\\\n])'""",
    re.DOTALL | re.VERBOSE,
)
_HEADER = r'"[^"\n]+"|<[^>\n]+>'
_INCLUDE = re.compile(
    rf"^[ \t]*#[ \t]*include(?:[ \t]|\\\n)*({_HEADER}|\b\w[^\n]*)|__has_include\s*\(\s*({_HEADER})", re.MULTILINE
)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(?:\(([^)]*)\))?((?:\\\n|[^\n])*)", re.MULTILINE)
_USE = re.compile(rf"{_HEADER}|(\w+)(?:\s*\(((?:[^()]|\([^()]*\))*)\))?")
_MOST_EXPANSIONS = 256


@dataclass(frozen=True)
class Include:
    operand: str  # "name", <name>, or macros that expand to one
    start: int
    end: int

    @property
    def is_computed(self) -> bool:
        return self.operand[0] not in '"<'


@dataclass(frozen=True)
class Macro:
    name: str
    parameters: tuple[str, ...] | None
    body: str


def blank(text: str) -> str:
    """Spaces, with every line break in its place."""
    return "\n".join(" " * len(line) for line in text.split("\n"))


@lru_cache(maxsize=4096)
def without_comments(text: str) -> str:
    return _COMMENT_OR_LITERAL.sub(lambda match: blank(match[0]) if match["comment"] else match[0], text)


def only_code(text: str) -> str:
    """Comments and the insides of literals are blank."""

    def hide(match: re.Match[str]) -> str:
        return blank(match[0]) if match["comment"] else f'"{"_" * (len(match[0]) - 2)}"'

    return _COMMENT_OR_LITERAL.sub(hide, text)


@lru_cache(maxsize=4096)
def includes(text: str) -> tuple[Include, ...]:
    found = ((match, 1 if match[1] else 2) for match in _INCLUDE.finditer(without_comments(text)))
    return tuple(Include(match[group].strip(), *match.span(group)) for match, group in found)


@lru_cache(maxsize=4096)
def macros(text: str) -> tuple[Macro, ...]:
    return tuple(
        Macro(match[1], None if match[2] is None else tuple(re.findall(r"\w+", match[2])), match[3].strip())
        for match in _DEFINE.finditer(without_comments(text))
    )


def without_definitions(text: str, names: Container[str]) -> str:
    """Blanks each `#define NAME value` of these names."""
    if any(macro.name in names for macro in macros(text)):
        for line in _DEFINE.finditer(without_comments(text)):
            if line[1] in names and line[2] is None:
                end = line.start() + len(line[0].rstrip())  # a comment that starts here may go on
                text = text[: line.start()] + blank(text[line.start() : end]) + text[end:]
    return text


def define_lines(defines: Iterable[tuple[str, str]]) -> str:
    return "".join(f"#define {name} {' '.join(value.splitlines())}\n" for name, value in defines)


def possible_headers(operand: str, texts: Iterable[str]) -> list[str]:
    """Every "name" or <name> that `#include operand` can mean, under any of the definitions in `texts`."""
    by_name: dict[str, list[Macro]] = {}
    for text in texts:
        for macro in macros(text):
            by_name.setdefault(macro.name, []).append(macro)
    expansions = islice(_expansions(operand, by_name, depth=12), _MOST_EXPANSIONS)
    return list(dict.fromkeys(text for text in map(str.strip, expansions) if re.fullmatch(_HEADER, text)))


def _expansions(text: str, by_name: Mapping[str, Sequence[Macro]], depth: int) -> Iterator[str]:
    yield text
    use = next((use for use in _USE.finditer(text) if use[1] in by_name), None)
    if use is None or not depth:
        return
    for macro in by_name[use[1]]:
        if macro.parameters is None:
            yield from _expansions(text[: use.start()] + macro.body + text[use.end(1) :], by_name, depth - 1)
        elif use[2] is not None:
            for arguments in _expansions(use[2], by_name, depth - 1):
                body = _substitute(macro.body, dict(zip(macro.parameters, arguments.split(","), strict=False)))
                yield from _expansions(text[: use.start()] + body + text[use.end() :], by_name, depth - 1)


def _substitute(body: str, arguments: Mapping[str, str]) -> str:
    def argument(word: re.Match[str]) -> str:
        if word[2] not in arguments:
            return word[0]
        return f'"{arguments[word[2]].strip()}"' if word[1] else arguments[word[2]].strip()

    return re.sub(r"\s*##\s*", "", re.sub(r"((?<!#)#\s*)?(\w+)", argument, body))
