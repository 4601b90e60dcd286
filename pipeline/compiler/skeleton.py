"""A source reduced to its declarations' heads, which a parser can read without running the preprocessor.

Every character keeps its position.
"""

import re
from collections.abc import Collection

from pipeline.compiler.directives import blank

DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\n|[^\n])*)", re.MULTILINE)
_ATTRIBUTES = frozenset(
    {"__global__", "__device__", "__host__", "__constant__", "__shared__", "__managed__", "__restrict__"}
    | {"__forceinline__", "__noinline__", "__inline__", "__extension__", "_Noreturn"}
)
_ATTRIBUTES_WITH_ARGUMENTS = frozenset(
    {"__launch_bounds__", "__cluster_dims__", "__maxnreg__", "__align__", "alignas", "_Alignas"}
    | {"__attribute__", "__declspec", "_Pragma"}
)
# In `struct API(16) Name {`, a macro, whether or not its definition is in sight.
_BEFORE_TYPE_NAME = re.compile(r"\b(?:struct|class|union)\s+(\w+\s*(?:\(_?0?\s*\))?)\s+(?!final\b)\w+\s*(?:\{|:(?!:))")
_BODY_OR_PARAMETERS = re.compile(r"\(|(?<=[)=\]}])(?:\s|\b(?:const|noexcept|override|final)\b|->[^{};()]*)*\{")
_MACRO_LINE = re.compile(r"^[ \t]*(\w+)[ \t]*(\([\s_0]*\))?(?=[ \t]*;?[ \t]*$(?!\s*[{:]))", re.MULTILINE)


def skeleton(code: str, qualifiers: Collection[str], statements: Collection[str]) -> str:
    """`qualifiers` are macros that stand for attributes, with a "(" after each that takes arguments.

    `statements` are those that stand for whole declarations."""
    code = _hollowed(without_attributes(code, qualifiers))
    for name in reversed(list(_BEFORE_TYPE_NAME.finditer(code))):
        code = _blanked(code, *name.span(1))
    return _MACRO_LINE.sub(lambda line: _as_declaration(line) if line[1] in statements else line[0], code)


def without_attributes(code: str, qualifiers: Collection[str]) -> str:
    pieces, position = [], 0
    for found in re.finditer(r"\[\[.*?\]\]|(\w+)(\s*\()?", code):
        if found.start() < position:
            continue
        if found[2] and (found[1] in _ATTRIBUTES_WITH_ARGUMENTS or f"{found[1]}(" in qualifiers):
            end = _closing(code, found.end() - 1) + 1
        elif not found[1] or found[1] in _ATTRIBUTES or found[1] in qualifiers:
            end = found.end(1) if found[1] else found.end()
        else:
            continue
        pieces += [code[position : found.start()], blank(code[found.start() : end])]
        position = end
    return "".join([*pieces, code[position:]])


def without_directives(code: str) -> str:
    """All branches stay, one after another, unless a branch opens a bracket that the next would open again."""
    branches: list[tuple[int, bool]] = []  # for each open #if: where its branch starts, and whether to drop it
    for line in list(DIRECTIVE.finditer(code)):
        code = _blanked(code, *line.span())
        if line[1].startswith("if"):
            branches.append((line.end(), line[2].strip() == "0"))
        elif line[1].startswith(("el", "endif")) and branches:
            start, is_dropped = branches.pop()
            branch = code[start : line.start()]
            is_balanced = all(branch.count(opening) == branch.count(closing) for opening, closing in ("()", "{}"))
            if is_dropped or not (is_balanced or line[1] == "endif"):
                code = _blanked(code, start, line.start())
            if line[1] != "endif":
                branches.append((line.end(), False))
    return code


def _hollowed(code: str) -> str:
    """Empties parentheses, function bodies and initializer lists."""
    pieces, position = [], 0
    while opening := _BODY_OR_PARAMETERS.search(code, position):
        closing = _closing(code, opening.end() - 1)
        inside = code[opening.end() : closing]
        pieces += [code[position : opening.end()], _placeholder(inside) if opening[0] == "(" else blank(inside)]
        position = closing
    return "".join([*pieces, code[position:]])


def _placeholder(inside: str) -> str:
    """For parentheses: a name reads as a parameter, a cast or an operand alike, and a number only as a value."""
    if re.fullmatch(r"\s*([*&]\s*\w+\s*)?", inside):
        return inside
    return ("0" if re.match(r'\s*[-\d"]', inside) else "_") + blank(inside[1:])


def _closing(code: str, opening: int) -> int:
    depth = 0
    for bracket in re.compile(r"[()]" if code[opening] == "(" else r"[{}]").finditer(code, opening):
        depth += 1 if bracket[0] in "({" else -1
        if not depth:
            return bracket.start()
    return len(code)


def _blanked(code: str, start: int, end: int) -> str:
    return code[:start] + blank(code[start:end]) + code[end:]


def _as_declaration(line: re.Match[str]) -> str:
    """An empty block that spans a macro's invocation; or nothing inside a class, where no block may stand."""
    heads: list[str] = []
    for head, end in re.findall(r"([^;{}]*)([;{}])", line.string[: line.start()] + ";"):
        heads = [*heads, head] if end == "{" else heads[:-1] if end == "}" else heads
    if heads and re.search(r"\b(struct|class|union)\b", heads[-1]):
        return blank(line[0])
    return re.sub(r"\S(.*)\S", lambda match: f"{{{blank(match[1])}}}", line[0], flags=re.DOTALL)
