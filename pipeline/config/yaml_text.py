"""YAML text to plain data and back, within stated limits."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from pipeline.config.tree import Tree, count_values
from pipeline.errors import ConfigError

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 100_000  # with aliases and interpolations expanded

_INTEGER = re.compile(r"[-+]?(\d+(_\d+)*|0x[\da-f]+|0b[01]+|0o[0-7]+)", re.I | re.A)
_FLOAT = re.compile(r"[-+]?((\d+(_\d+)*(\.(\d+(_\d+)*)?)?|\.\d+)(e[-+]?\d+)?|\.inf|\.nan)", re.I | re.A)
_WORDS = {"": None, "~": None, "null": None}
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LONGEST_NUMBER = 100


def number(text: str) -> int | float | None:
    """YAML 1.1 reads 1e-5 as text and 1:30 as 90. This reads numbers as a programmer writes them."""
    if len(text) > _LONGEST_NUMBER:
        return None
    if _INTEGER.fullmatch(text):
        return None if has_leading_zero(text) else int(text, 0)
    return float(re.sub(r"\.(?=inf|nan)", "", text.lower())) if _FLOAT.fullmatch(text) else None


def has_leading_zero(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?0[\d_]+", text))


def read_file(path: Path) -> Any:
    return parse(read_text(path), str(path))


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ConfigError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB for a config file.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None


def parse(text: str, origin: str) -> Any:
    try:
        return _Reader(text, origin).document()
    except yaml.MarkedYAMLError as error:
        row = error.problem_mark.line if error.problem_mark else 0
        line = "".join(text.splitlines()[row : row + 1])
        cause = f"{error.problem} {error.context or ''}".strip()
        if "\t" in line[: len(line) - len(line.lstrip())]:
            cause = "YAML does not allow tabs in indentation. Indent with spaces"
        elif "nesting depth" in cause:
            cause = f"nested deeper than the limit of {MAX_DEPTH} levels"
        elif "\xa0" in line:
            cause = "this line holds a no-break space. Use plain spaces"
        elif "flow" in cause and re.search(r"\$\{|\w\[", line):
            cause = 'inside [...] or {...}, a value with brackets needs quotes, as in ["${problem.n}"] or {y: "x[0]"}'
        raise ConfigError(f"{origin}, line {row + 1}: {cause}.\n    {line.strip()[:200]}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{origin}: {error.reason}. Save it as plain UTF-8 text.") from None


class _Reader:
    """Works on the parser's events, so that a limit is met before the memory is spent."""

    def __init__(self, text: str, origin: str) -> None:
        self.events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self.origin = origin
        self.anchors: dict[str, Any] = {}
        self.values_left = MAX_VALUES
        self.event = next(self.events)

    def advance(self) -> Any:
        taken, self.event = self.event, next(self.events)
        return taken

    def error(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self.origin}, line {event.start_mark.line + 1}: {message}")

    def document(self) -> Any:
        self.advance()
        found = None
        while isinstance(self.event, yaml.DocumentStartEvent):
            start = self.advance()
            value = self.value(0)
            if value is not None and found is not None:
                raise self.error(start, "a second document starts here. Keep one experiment in a file.")
            found = found if value is None else value
            self.advance()
        return found

    def value(self, depth: int, is_list_item: bool = False) -> Any:
        event = self.advance()
        self.values_left -= 1
        if depth > MAX_DEPTH:
            raise self.error(event, f"nested deeper than the limit of {MAX_DEPTH} levels.")
        if getattr(event, "tag", None):
            raise self.error(event, f"the tag {event.tag} is not supported. Write a plain value, or quote it.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(event, f"*{event.anchor} names no anchor that is complete above it.")
            value = self.anchors[event.anchor]
            count, levels = count_values(value)
            self.values_left -= count
            if depth + levels > MAX_DEPTH:
                raise self.error(event, f"this alias nests deeper than the limit of {MAX_DEPTH} levels.")
        elif isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event, is_list_item)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(self.event, yaml.SequenceEndEvent):
                value.append(self.value(depth + 1, is_list_item=bool(event.flow_style)))
            self.advance()
        else:
            value = self.mapping(depth, bool(event.flow_style))
        if self.values_left < 0:
            raise self.error(event, f"with aliases expanded, this passes the limit of {MAX_VALUES:,} values.")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = value
        return value

    def scalar(self, event: yaml.ScalarEvent, is_list_item: bool) -> Any:
        text = event.value
        if event.style:
            return text
        while is_list_item and text.count("(") > text.count(")") and isinstance(self.event, yaml.ScalarEvent):
            text += ", " + self.advance().value  # YAML split [ceil_div(n, B), 1] at the inner comma
        if ":\xa0" in text:  # YAML would take the key and its value for one text
            raise self.error(event, "this line holds a no-break space. Use plain spaces.")
        if has_leading_zero(text):
            raise self.error(event, f"{text} could be octal, decimal or part of a number. Drop the zero, or quote it.")
        if (word := text.lower()) in _WORDS:
            return None
        if word in _TRUTHS:
            return _TRUTHS[word]
        return text if (parsed := number(text)) is None else parsed

    def mapping(self, depth: int, is_flow: bool) -> Tree:
        own: Tree = {}
        inherited: Tree = {}
        while not isinstance(self.event, yaml.MappingEndEvent):
            event = self.advance()
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "a key must be a plain name.")
            key = event.value
            if is_flow and isinstance(self.event, yaml.ScalarEvent) and not (self.event.value or self.event.style):
                self.advance()
                self.rejoin(own, event)
            elif key == "<<":
                merged = self.value(depth)
                for source in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(source, dict):
                        raise self.error(event, "<< merges only mappings.")
                    inherited = source | inherited
            elif key in own:
                raise self.error(event, f"the key {key} is given twice. Keep one.")
            else:
                own[key] = self.value(depth + 1)
        self.advance()
        return inherited | own

    def rejoin(self, mapping: Tree, event: yaml.ScalarEvent) -> None:
        """YAML reads {grid: ceil_div(n, B)} as two keys, the second with no value."""
        key = next(reversed(mapping), "")
        text = mapping.get(key)
        if not isinstance(text, str) or all(text.count(left) <= text.count(right) for left, right in ("()", "<>")):
            raise self.error(
                event,
                f"{event.value} has no value. Inside {{...}}, write `key: value` with a space after the colon, "
                "quote a value that holds a comma, and write numbers like 1000 or 2.5.",
            )
        mapping[key] = f"{text}, {event.value}"


class _Dumper(yaml.CSafeDumper):
    """Quotes text that `parse` would take for a number or a word."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(rf"({_INTEGER.pattern}|{_FLOAT.pattern}|{'|'.join([*_TRUTHS, 'null'])})$", re.I),
    None,
)


def dump(tree: Tree) -> str:
    """Most sections are the same for every case of a sweep, so each is written once."""
    return "".join(_dump_section(json.dumps({key: value})) for key, value in tree.items())


@lru_cache(maxsize=256)
def _dump_section(as_json: str) -> str:
    return yaml.dump(json.loads(as_json), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
