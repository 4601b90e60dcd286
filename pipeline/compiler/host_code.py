"""Blanking the host code in a program, so that NVRTC takes what is left. Every line keeps its number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from pipeline.compiler.directives import Macro, blank, macros, only_code, without_comments
from pipeline.compiler.program import Build
from pipeline.compiler.skeleton import DIRECTIVE, skeleton, without_attributes, without_directives
from pipeline.compiler.sources import is_library

_CUDA = Language(tree_sitter_cuda.language())
_DEVICE_WORDS = frozenset(
    {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
    | {f"{library}_{word}" for library in ("CUTLASS", "CUTE", "C10", "_CCCL") for word in ("DEVICE", "HOST_DEVICE")}
    | {"CUTLASS_GLOBAL"}
)
_SPECIFIER = re.compile(r"__\w+__|__(forceinline|inline|declspec|stdcall)|inline|static|constexpr|extern|C")
_HOST_NAMESPACE = re.compile(r"using\s+namespace\s+(std\s*::|(torch|at|c10|cv|boost|pybind11|thrust)\b)")
_SCOPES = ("namespace_definition", "linkage_specification")
_TYPES = ("struct_specifier", "class_specifier", "union_specifier", "enum_specifier")


@dataclass(frozen=True)
class _Item:
    """A declaration outside any function or class."""

    start: int
    end: int
    is_needed: bool | None  # None: if one of its names is used
    scope: str  # such as "outer::inner::"
    names: frozenset[str]
    uses: frozenset[str]
    is_kernel: bool
    is_device_function: bool
    host_functions: tuple[tuple[int, int], ...]  # itself, or its members


def has_host_functions(build: Build, files: Mapping[Path, str]) -> bool:
    definitions = _all_macros(files.values())
    users = (text for path, text in files.items() if not is_library(path, build))
    return any(item.host_functions for text in users for item in _items(text, definitions))


def device_code(build: Build, files: Mapping[Path, str]) -> dict[Path, str]:
    """Keeps the entry, the device functions and variables, and the types and constants that these use.

    A library may call a device function that the source never names, so all of them stay.
    """
    wanted = _words(" ".join([build.entry, *build.symbols, *(value for _, value in build.defines)]))
    users = tuple(text for path, text in files.items() if not is_library(path, build))
    kept = _device_code(users, tuple(files.values()), wanted)
    return {path: kept.get(text, text) for path, text in files.items()}


def with_plain_lambdas(build: Build, files: Mapping[Path, str]) -> dict[Path, str]:
    """NVRTC refuses `[] __device__ () {}`, and needs no such mark."""
    words = "|".join(_with_macros(_DEVICE_WORDS | {"__host__"}, _all_macros(files.values())))
    marks = re.compile(rf"\]((?:\s*\b(?:{words})\b)+)\s*(?:[({{<]|mutable\b)")

    def plain(text: str) -> str:
        spans = [found.span(1) for found in marks.finditer(only_code(text))]
        return _blanked(text, spans) if spans else text

    return {path: text if is_library(path, build) else plain(text) for path, text in files.items()}


def kernel_declarations(files: Mapping[Path, str]) -> dict[str, list[str]]:
    """How each kernel is declared, by its name with its namespaces."""
    definitions, declarations = _all_macros(files.values()), defaultdict(list)
    for text in files.values():
        for item in _items(text, definitions):
            for name in item.names if item.is_kernel else ():
                head = without_comments(text)[item.start : item.end].partition("{")[0]
                declarations[item.scope + name].append(" ".join(head.split()))
    return dict(declarations)


@lru_cache(maxsize=64)
def _device_code(texts: tuple[str, ...], all_texts: tuple[str, ...], wanted: frozenset[str]) -> dict[str, str]:
    definitions = _all_macros(all_texts)
    items = {text: _items(text, definitions) for text in texts}
    everything = [item for of_text in items.values() for item in of_text]

    def is_kept(item: _Item) -> bool:
        if item.is_needed is None:
            return bool(item.names & used) or item.is_device_function
        return item.is_needed

    used, count = set(wanted), -1
    while len(used) > count:
        count = len(used)
        used.update(*[item.uses for item in everything if is_kept(item)])
        used.update(*[_words(macro.body) for macro in definitions if macro.name in used])

    def host_spans(item: _Item) -> Iterable[tuple[int, int]]:
        return item.host_functions if is_kept(item) else [(item.start, item.end)]

    return {text: _blanked(text, [span for item in items[text] for span in host_spans(item)]) for text in texts}


def _blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Preprocessor lines stay, as later code may depend on them."""
    characters, code = list(text), without_comments(text)
    for start, end in spans:
        characters[start:end] = blank(text[start:end])
        for line in DIRECTIVE.finditer(code, start, end):
            if line[1] not in ("pragma", "include"):
                characters[line.start() : line.end()] = line[0]
    return "".join(characters)


def _all_macros(texts: Iterable[str]) -> tuple[Macro, ...]:
    return tuple(macro for text in texts for macro in macros(text))


def _words(code: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", code))


def _with_macros(words: frozenset[str], definitions: tuple[Macro, ...]) -> frozenset[str]:
    """The words, and every macro that can expand to one of them."""
    while more := {macro.name for macro in definitions if words & _words(macro.body)} - words:
        words |= more
    return words


@lru_cache(maxsize=64)
def _qualifiers(definitions: tuple[Macro, ...]) -> frozenset[str]:
    """Macros that stand for nothing but attributes and specifiers, as `skeleton` takes them."""
    found = set(_DEVICE_WORDS)

    def is_qualifier(macro: Macro) -> bool:
        return all(map(_SPECIFIER.fullmatch, re.findall(r"\w+|[;{}]", without_attributes(macro.body, found))))

    # One that takes arguments may be empty in one branch, and a statement or a wrapper in another.
    while True:
        plain = {macro.name for macro in definitions if macro.parameters is None and is_qualifier(macro)}
        called = {f"{macro.name}(" for macro in definitions if macro.parameters is not None}
        called -= {f"{macro.name}(" for macro in definitions if not is_qualifier(macro)}
        if plain | called <= found:
            return frozenset(found)
        found |= plain | called


@lru_cache(maxsize=256)
def _items(text: str, definitions: tuple[Macro, ...]) -> tuple[_Item, ...]:
    device_words = _with_macros(_DEVICE_WORDS, definitions)
    kernel_words = _with_macros(frozenset({"__global__", "CUTLASS_GLOBAL"}), definitions)
    qualifiers = _qualifiers(definitions)
    statements = {macro.name for macro in definitions if re.search(r"[;{}]|\w\s*\(", macro.body)} - qualifiers
    makes_function = (macro.name for macro in definitions if re.search(r"\)[\s\\]*\{|<<<", macro.body))
    host_macros = _with_macros(frozenset(makes_function), definitions)
    code = only_code(text)
    live_code = without_directives(code)
    outline = skeleton(live_code, qualifiers, statements)
    tree = Parser(_CUDA).parse(outline.encode("ascii", errors="replace"))

    def span(node: Node) -> tuple[int, int]:
        """With the qualifiers before it, which the skeleton lacks."""
        before = outline[: node.start_byte].rstrip()
        gap = DIRECTIVE.sub(lambda line: blank(line[0]), code[len(before) : node.start_byte])
        return node.start_byte - len(gap.lstrip()), node.end_byte

    def head(node: Node) -> frozenset[str]:
        body = outline.find("{", node.start_byte, node.end_byte)
        return _words(live_code[span(node)[0] : node.end_byte if body < 0 else body])

    def host_functions(node: Node) -> Iterator[tuple[int, int]]:
        if _is_function(node):
            is_generated = re.search(r"=\s*(default|delete)\s*;$", _text(node))
            if not is_generated and not head(node) & (device_words | {"constexpr", "consteval"}):
                yield span(node)
        else:
            for child in node.named_children:
                yield from host_functions(child)

    def describe(node: Node, scope: str) -> _Item:
        start, end = span(node)
        inner, words, on_host = _inner(node), head(node), tuple(host_functions(node))
        names, own_code = frozenset(_declared(inner)), code[start:end]
        for first, last in on_host:
            own_code = own_code[: first - start] + blank(code[first:last]) + own_code[last - start :]
        is_kernel = bool(words & kernel_words) and _is_function(node)
        is_device_function = bool(words & device_words) and _is_function(node) and not is_kernel
        is_needed: bool | None = None
        if inner.type == "compound_statement":  # a macro that stands for declarations
            uses = _words(own_code)
            is_needed = bool(uses & device_words) or not uses & host_macros
        elif own_code.strip() == ";":  # it may end a macro's declaration
            is_needed = True
        elif on_host == ((start, end),) or _HOST_NAMESPACE.match(own_code) or inner.type == "template_instantiation":
            is_needed = False
        elif is_kernel or is_device_function:
            is_needed = None if names else True
        elif words & device_words or not names or node.has_error:
            is_needed = inner.type != "expression_statement" or node.has_error
        elif inner.type == "declaration" and not words & {"const", "constexpr"} and not _defines_type(inner):
            is_needed = False
        return _Item(start, end, is_needed, scope, names, _words(own_code), is_kernel, is_device_function, on_host)

    return tuple(describe(node, scope) for node, scope in _declarations(tree.root_node, ""))


def _declarations(parent: Node, scope: str) -> Iterator[tuple[Node, str]]:
    for node in parent.named_children:
        body = node.child_by_field_name("body") if node.type in _SCOPES else None
        if body and body.type == "declaration_list":
            name = node.child_by_field_name("name")
            yield from _declarations(body, f"{scope}{_text(name)}::" if name else scope)
        else:
            yield node, scope


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _inner(node: Node) -> Node:
    """What `template <...>`, `extern "C"` or `friend` stands before."""
    while node.type in ("template_declaration", "linkage_specification", "friend_declaration") and node.named_children:
        node = node.named_children[-1]
    return node


def _is_function(node: Node) -> bool:
    inner = _inner(node)
    declarator = inner.child_by_field_name("declarator")
    # `void f(int) {};` parses as an initialized declaration.
    while declarator and declarator.type in ("init_declarator", "pointer_declarator", "reference_declarator"):
        declarator = declarator.child_by_field_name("declarator") or declarator.named_children[-1]
    if inner.type in ("declaration", "field_declaration") and declarator:
        name = declarator.child_by_field_name("declarator")
        return declarator.type == "function_declarator" and bool(name and name.type != "parenthesized_declarator")
    # What the parser makes of an unknown macro before a name and a brace may have no parameters.
    return inner.type == "function_definition" and "(" in _text(inner).partition("{")[0]


def _defines_type(node: Node) -> bool:
    specifier = node.child_by_field_name("type")
    return bool(specifier and specifier.type in _TYPES and specifier.child_by_field_name("body"))


def _declared(node: Node) -> Iterator[str]:
    if node.type.endswith("identifier") and not node.named_children:
        yield _text(node)
    elif node.type == "using_declaration":
        if not re.match(r"using\s+namespace\b", _text(node)):
            yield from _declared(node.named_children[-1])
    elif node.type in ("reference_declarator", "parenthesized_declarator", "enumerator_list"):
        yield from (name for child in node.named_children for name in _declared(child))
    elif node.type == "template_type":  # a specialization, which a library may use without the source naming it
        yield from _words(_text(node))
    else:
        parts = [*node.children_by_field_name("declarator"), *node.children_by_field_name("name")]
        parts += node.children_by_field_name("type") if _defines_type(node) else []
        parts += node.children_by_field_name("body") if node.type == "enum_specifier" else []
        yield from (name for part in parts for name in _declared(part))
