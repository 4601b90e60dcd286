"""${...}, by OmegaConf's grammar and resolvers.

Building a DictConfig takes as long as running a small case, and resolving one has no limit. So OmegaConf's visitor
runs over the plain tree, and a DictConfig is kept up to date only for the lookups and resolvers that need one.
"""

import json
import os
import re
import threading
from datetime import datetime
from functools import cache, lru_cache, partial
from typing import Any

from hydra.core.plugins import Plugins
from omegaconf import AnyNode, Container, DictConfig, OmegaConf, grammar_parser
from omegaconf.errors import GrammarParseError
from omegaconf.grammar_visitor import GrammarVisitor
from omegaconf.resolvers import oc

from pipeline.config.defaults import REFERENCE
from pipeline.config.paths import RESOLVER, beside
from pipeline.config.tree import ABSENT, Tree, count_values, map_text, nearest_key, select
from pipeline.config.yaml_text import MAX_DEPTH, MAX_VALUES
from pipeline.errors import ConfigError

MAX_TEXT = 10_000

_RESOLVERS_ARE_GLOBAL = threading.RLock()
_BARE_TEXT = re.compile(r"(?<!\\)(\$\{\s*(?:now:|oc\.env:[\w\s]+,(?!\s*null\s*\})))((?:[^${}'\"\\]|\$\{[\w.]+\})*+)\}")
_PART_OF_A_KEY = re.compile(r"(?<!\\)(\$\{[\w.\[\]]*)\$\{([\w.\[\]]+)\}")
_CALL = re.compile(rf"\$\{{\s*(?!(oc\.(select|decode|create|dict\.\w+)|{RESOLVER})\s*:)[\w.-]+\s*:")


def reads_outside(text: str) -> bool:
    """Whether it takes a value from beyond the config: the clock, the environment or a user's resolver."""
    return bool(_CALL.search(text))


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Any:
    """A time's format and a variable's default are text as written, so ~/data and 1e-5 need no quotes."""
    return grammar_parser.parse(_BARE_TEXT.sub(lambda call: f"{call[1]}'{call[2].strip()}'}}", text))


class Interpolator:
    """Resolves the cases of one request. Pickled to a job, it takes along the time and the user's resolvers."""

    def __init__(self) -> None:
        self.now = datetime.now()
        self.resolvers: dict[str, Any] = {}
        self.mirror = DictConfig({}, flags={"allow_objects": True})
        self.mirrored: Tree = {}

    def resolve(self, tree: Tree) -> Tree:
        if "${" not in (text := repr(tree)) and "'???'" not in text:
            return tree
        with _RESOLVERS_ARE_GLOBAL:
            return map_text(tree, _Resolution(self, tree).text)


class _Resolution:
    def __init__(self, shared: Interpolator, tree: Tree) -> None:
        self.shared = shared
        self.tree = tree
        self.done: dict[str, tuple[Any, int]] = {}  # each key's value, and the length of the chain that led to it
        self.open_keys: dict[str, int] = {}  # and the longest chain under each so far
        self.values_left = MAX_VALUES
        self.is_mirrored = False

    def text(self, text: str, key: str) -> Any:
        if text == "???":
            raise ConfigError(f"{key}: ??? asks for a value. Give it as {key}=VALUE.")
        if "${" not in text:
            return text
        if key in self.open_keys:
            raise ConfigError(f"{key}: its interpolation leads back to itself ({' > '.join([*self.open_keys, key])}).")
        if key not in self.done and len(self.open_keys) < MAX_DEPTH:
            self.open_keys[key] = 0
            self.done[key] = self.visit(text, key), self.open_keys.pop(key) + 1
        value, chain = self.done.get(key, (None, MAX_DEPTH))
        if len(self.open_keys) + chain > MAX_DEPTH:
            raise ConfigError(f"{next(iter(self.open_keys))}: interpolations chain past the limit of {MAX_DEPTH}.")
        if asker := next(reversed(self.open_keys), None):
            self.open_keys[asker] = max(self.open_keys[asker], chain)
        return value

    def visit(self, text: str, key: str) -> Any:
        look_up = partial(self.look_up, key)
        try:
            if REFERENCE.fullmatch(text):  # the usual case, which needs no parser
                return look_up(text[2:-1])
            while len(text) <= MAX_TEXT and (part := _PART_OF_A_KEY.search(text)):  # OmegaConf wants a whole name here
                text = f"{text[: part.end(1)]}{str(look_up(part[2])).replace('$', '')}{text[part.end() :]}"
            visitor = GrammarVisitor(look_up, partial(self.call, key), None)
            value = visitor.visit(_parsed(text)) if len(text) <= MAX_TEXT else text
        except GrammarParseError as error:
            cause = "has a ${ that is not closed" if text.count("{") > text.count("}") else f"cannot be read: {error}"
            raise ConfigError(f"{key}: {text[:80]} {cause}. Write \\${{ for the text itself.") from None
        except Exception as error:  # a resolver may raise anything, and OmegaConf wraps our own errors
            inner: BaseException | None = error
            while inner and not isinstance(inner, ConfigError):
                inner = inner.__context__
            raise inner or ConfigError(f"{key}: {text[:80]} failed: {error!r:.300}") from None
        if isinstance(value, str) and len(value) > MAX_TEXT:
            raise ConfigError(f"{key}: its interpolation passes the limit of {MAX_TEXT:,} characters.")
        return value

    def look_up(self, key: str, reference: str, _memo: object = None) -> Any:
        dots = len(reference) - len(target := reference.lstrip("."))
        target = ".".join([*key.split(".")[:-dots], target])
        if (node := select(self.tree, target)) is not ABSENT:
            return self.counted(map_text(node, self.text, target), key)
        if (node := OmegaConf.select(self.mirror(), target, default=ABSENT)) is ABSENT:
            raise ConfigError(f"{key}: ${{{reference}}} names no key that is set. {nearest_key(self.tree, target)}")
        return self.counted(_plain(node), key)

    def call(self, key: str, name: str, args: tuple[Any, ...], args_str: tuple[str, ...]) -> Any:
        if name == "now":
            return self.shared.now.strftime(*args)
        if name == RESOLVER:
            return beside(*args)
        if name == "oc.env":
            if len(args) == 1 and args[0] not in os.environ:
                raise ConfigError(f"{key}: the environment variable {args[0]} is not set.")
            return oc.env(*args)
        root, (parent_key, _, own_name) = self.mirror(), key.rpartition(".")
        parent = OmegaConf.select(root, parent_key, default=root) if parent_key else root
        args = tuple(DictConfig(item) if isinstance(item, dict) else item for item in args)
        node = AnyNode(key=own_name, parent=parent)
        return self.counted(_plain(self.resolver(name, key)(root, parent, node, args, args_str)), key)

    def resolver(self, name: str, key: str) -> Any:
        if name not in self.shared.resolvers and not OmegaConf.has_resolver(name):
            Plugins.instance()  # imports hydra_plugins.*, which may register it
        if not (resolver := self.shared.resolvers.get(name) or OmegaConf._get_resolver(name)):
            raise ConfigError(
                f"{key}: the resolver {name} is not supported. Use a key, now or one of OmegaConf's oc.*, "
                "or register it with OmegaConf.register_new_resolver."
            )
        return resolver if name.startswith("oc.") else self.shared.resolvers.setdefault(name, resolver)

    def counted(self, value: Any, key: str) -> Any:
        count, levels = count_values(value)
        self.values_left -= count
        if self.values_left < 0 or levels > MAX_DEPTH:
            raise ConfigError(
                f"{key}: interpolations expand past the limit of {MAX_VALUES:,} values in {MAX_DEPTH} levels."
            )
        return value

    def mirror(self) -> DictConfig:
        """The tree as a DictConfig, whose interpolations come back here to be resolved within the limits."""
        if not self.is_mirrored:
            OmegaConf.register_new_resolver("kernelbed.value", cache(self.for_mirror), replace=True)
            _update(self.shared.mirror, self.shared.mirrored, self.tree, "")
            self.shared.mirrored, self.is_mirrored = self.tree, True
        return self.shared.mirror

    def for_mirror(self, key: str) -> Any:
        value = self.look_up(key, key)
        return OmegaConf.create(value) if isinstance(value, dict | list) else value


def _update(node: DictConfig, old: Tree, new: Tree, prefix: str) -> None:
    def call_back(text: str, key: str) -> str:
        return f"${{kernelbed.value:{json.dumps(key, ensure_ascii=False)}}}" if "${" in text else text

    for name in old.keys() - new.keys():
        del node[name]
    for name, value in new.items():
        if (was := old.get(name, ABSENT)) is value:
            continue
        if isinstance(was, dict) and isinstance(value, dict):
            _update(node[name], was, value, f"{prefix}{name}.")
        elif repr(was) != repr(value):
            node[name] = map_text(value, call_back, f"{prefix}{name}")


def _plain(value: Any) -> Any:
    """What a resolver returned, as a results file can hold it."""
    if isinstance(value, Container):
        return OmegaConf.to_container(value, resolve=True)
    if isinstance(value, AnyNode):
        return value._value()
    if isinstance(value, str | int | None):
        return value
    return json.loads(json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)))
