"""What each operation lets a config say. conf/operations.yaml names them, so that no code here has to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Annotated, Any

from pipeline.config.yaml_text import read_file
from pipeline.resources import CONF

TypeName = Annotated[str | None, "an element type"]
OneOrTwo = Annotated[int | str, "a number, or a list of two that is kept as text"]


@dataclass(frozen=True, kw_only=True)
class OperationKeys:
    target: str  # the Operation, which is loaded only to plan a case
    noun: str
    builtins: tuple[str, ...]  # values of kernel.builtin
    defaults: str = "config.yaml"  # the file in conf/ whose `problem` and `tensors` its built-ins start from
    problem: Mapping[str, Any]  # each name's type; an int is a size
    sizes_needed: tuple[str, ...]
    tensors: tuple[str, ...]
    references: tuple[str, ...]  # values of verify.references
    claim: type  # the schema of verify.NAME, by which a user's own kernel claims to compute it
    claim_reads: tuple[str, ...]  # names in `problem` that such a kernel may be given without declaring them


@cache
def known_operations() -> dict[str, OperationKeys]:
    return {name: resolve_name(target) for name, target in read_file(CONF / "operations.yaml").items()}


@cache
def operations_by_builtin() -> dict[str, OperationKeys]:
    return {builtin: keys for keys in known_operations().values() for builtin in keys.builtins}
