"""A source reduced to its declarations' heads, which a parser can read without running the preprocessor.

Every character keeps its position.
"""

import re
from collections.abc import Collection

from pipeline.compiler.directives import blank

DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\n|[^\n])*)", re.MULTILINE)
_ATTRIBUTE = re.compile(
    r"\b(?:__launch_bounds__|__cluster_dims__|__maxnreg__|__align__|alignas|__attribute__|__declspec|_Pragma)\s*(?=\()"
    r"|\b(?:__(?:global|device|host|forceinline|noinline|inline|constant|shared|managed|restrict)__)"
)
_BODY_OR_PARAMETERS = re.compile(r"\(|(?<=[)=\]}])(?:\s|\b(?:const|noexcept|override|final)\b|->[^{};()]*)*\{")
_MACRO_LINE = re.compile(r"^[ \t]*(\w+)[ \t]*(\([\s_0]*\))?(?=[ \t]*;?[ \t]*$(?!\s*[{:]))", re.MULTILINE)


def skeleton(code: str, qualifiers: Collection[str], statements: Collection[str]) -> str:
    """`qualifiers` are macros that stand for attributes; `statements` are those that stand for whole declarations."""
    for attribute in reversed(list(_ATTRIBUTE.finditer(code))):
        has_arguments = not attribute[0].endswith("__") or code.startswith("(", attribute.end())
        code = _blanked(
            code, attribute.start(), _closing(code, attribute.end()) + 1 if has_arguments else attribute.end()
        )
    code = re.sub(r"\w+", lambda word: blank(word[0]) if word[0] in qualifiers else word[0], _hollowed(code))
    return _MACRO_LINE.sub(lambda line: _as_declaration(line) if line[1] in statements else line[0], code)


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
            if is_dropped or (line[1] != "endif" and sum(map(branch.count, "({")) != sum(map(branch.count, ")}"))):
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
