"""The rules of docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pipeline"
ROOMS = ("cli", "calls", "sweep", "stages", "operations", "verify", "measure", "subjects", "tensor_ops", "device")
ROOMS += ("compiler", "tensor")
LEAVES = ("config", "results")
ANYONES = ("errors", "resources", "__version__")
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text())
    for path in sorted(PACKAGE.glob("*/**/*.py"))
}


def imported_by(module):
    """Modules of the package, wherever in the file they are imported."""
    names = set()
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.ImportFrom):
            assert not node.level
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return {name.removeprefix("pipeline.") for name in names if name.startswith("pipeline.")}


@pytest.mark.parametrize("room", [*ROOMS, *LEAVES])
def test_imports_point_down_the_list_of_rooms(room):
    allowed = {room, *ANYONES, *((*ROOMS[ROOMS.index(room) :], *LEAVES) if room in ROOMS else ())}
    inside = [module for module in MODULES if module.split(".")[0] == room]
    assert inside
    assert not [
        (module, name) for module in inside for name in imported_by(module) if name.split(".")[0] not in allowed
    ]


def test_every_package_is_a_room():
    assert {module.split(".")[0] for module in MODULES} == {*ROOMS, *LEAVES}


def test_no_modules_import_one_another_in_a_circle():
    graph = {module: imported_by(module) & MODULES.keys() for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_general_code_names_no_operation_and_no_library():
    """Prose may: a text with a space in it is a message or a docstring."""
    own = ("operations.gemm.", "operations.conv.", "cli.profiler.")
    own += ("results.columns",)  # it has the table of old column names
    own += ("compiler.stand_ins", "compiler.toolkit")  # they list the headers that a source may include, and the wheels
    named = [
        (module, text)
        for module, tree in MODULES.items()
        if not module.startswith(own)
        for node in ast.walk(tree)
        for _, text in ast.iter_fields(node)
        if isinstance(text, str) and " " not in text and re.search("gemm|cublas|conv2d|cudnn", text, re.I)
    ]
    assert not named
