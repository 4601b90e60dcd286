"""OmegaConf's ${...} on plain data: resolving through a DictConfig costs milliseconds a case, and has no limit."""

import os
import re
from datetime import datetime
from typing import Any

from pipeline.config.tree import ABSENT, Tree, count_values, nearest_key, select
from pipeline.config.yaml_text import MAX_DEPTH, MAX_VALUES
from pipeline.errors import ConfigError

MAX_TEXT = 10_000

_INNERMOST = re.compile(r"\$\{([^${}]*)\}")
_ESCAPED = "\0"  # stands for \${ while the rest is resolved


def interpolate(tree: Tree, now: datetime) -> Tree:
    text = repr(tree)
    return _Resolver(tree, now).value(tree, "") if "${" in text or "'???'" in text else tree


class _Resolver:
    def __init__(self, tree: Tree, now: datetime) -> None:
        self.tree = tree
        self.now = now
        self.open_keys: list[str] = []
        self.values_left = MAX_VALUES

    def value(self, node: Any, key: str) -> Any:
        if isinstance(node, dict):
            return {name: self.value(child, f"{key}.{name}" if key else name) for name, child in node.items()}
        if isinstance(node, list):
            return [self.value(child, f"{key}.{index}") for index, child in enumerate(node)]
        if node == "???":
            raise ConfigError(f"{key}: ??? asks for a value. Give it as {key}=VALUE.")
        if not isinstance(node, str) or "${" not in node:
            return node
        if key in self.open_keys:
            raise ConfigError(f"{key}: its interpolation leads back to itself ({' > '.join([*self.open_keys, key])}).")
        if len(self.open_keys) == MAX_DEPTH:
            raise ConfigError(f"{self.open_keys[0]}: interpolations chain past the limit of {MAX_DEPTH}.")
        self.open_keys.append(key)
        value = self.text(node.replace("\\${", _ESCAPED), key)
        self.open_keys.pop()
        return value

    def text(self, text: str, key: str) -> Any:
        while match := _INNERMOST.search(text):
            if len(text) > MAX_TEXT:
                raise ConfigError(f"{key}: its interpolation passes the limit of {MAX_TEXT:,} characters.")
            value = self.look_up(match[1].strip(), key)
            count, levels = count_values(value)
            self.values_left -= count
            if self.values_left < 0 or levels > MAX_DEPTH:
                raise ConfigError(
                    f"{key}: interpolations expand past the limit of {MAX_VALUES:,} values in {MAX_DEPTH} levels."
                )
            if match[0] == text:
                return value
            text = text[: match.start()] + str(value).replace("${", _ESCAPED) + text[match.end() :]
        if "${" in text:
            raise ConfigError(f"{key}: {text[:80]} has a ${{ that is not closed. Write \\${{ for the text itself.")
        return text.replace(_ESCAPED, "${")

    def look_up(self, reference: str, key: str) -> Any:
        name, is_call, argument = reference.partition(":")
        if is_call:
            return self.call(name, argument, key)
        target = re.sub(r"\[(\w+)\]", r".\1", reference.lstrip("."))
        if levels_up := len(reference) - len(reference.lstrip(".")):
            target = ".".join([*key.split(".")[:-levels_up], target])
        if (node := select(self.tree, target)) is ABSENT:
            raise ConfigError(f"{key}: ${{{reference}}} names no key that is set. {nearest_key(self.tree, target)}")
        return self.value(node, target)

    def call(self, name: str, argument: str, key: str) -> str:
        if name == "now":
            return self.now.strftime(argument)
        if name != "oc.env":
            raise ConfigError(f"{key}: the resolver {name} is not supported. Use a key, oc.env or now.")
        variable, has_default, default = (part.strip() for part in argument.partition(","))
        if variable not in os.environ and not has_default:
            raise ConfigError(f"{key}: the environment variable {variable} is not set.")
        return os.environ.get(variable, default.strip("'\""))
