from pathlib import Path

import numpy as np
import pytest

from pipeline.compiler.program import Build
from pipeline.device.arguments import run
from pipeline.device.launch import Pointer, Ref, Scalar
from pipeline.errors import ConfigError
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.foreach import for_each_launch
from pipeline.tensor_ops.transfer import download, upload

SOURCE = Path(__file__).parent / "probes" / "functors.cu"


@pytest.fixture
def visited(device, new_tensor):
    """What a functor adds to a tensor of zeros."""

    def apply(spec, mode, **options):
        ref = new_tensor(spec)
        upload(device, ref, 0)
        functor, args = ("AddOffset", [Pointer("x")]) if mode == "block" else ("AddCoordinate", [Ref("x"), Scalar(100)])
        run(device, for_each_launch(Build(SOURCE, functor), spec, mode, args, **options), {"x": ref})
        return download(device, ref)

    return apply


@pytest.mark.parametrize("geometry", [{}, {"grid": (3, 1, 1), "block": (7, 1, 1)}])
@pytest.mark.parametrize("layout", ["row_major", "column_major"])
@pytest.mark.parametrize("extent", [(5, 33, 17), (1, 1, 1), (4, 0, 2)])
def test_every_coordinate_of_every_batch_is_visited_once(visited, extent, layout, geometry):
    i, j, k = np.indices(extent)
    result = visited(TensorSpec.create("x", "f32", extent, layout, batch=2), "tensor", **geometry)
    assert (result == 10000 * i + 100 * j + k + 1).all()


@pytest.mark.parametrize(("limits", "positions"), [({}, [0, 1, 2, 3]), ({"start": 1, "end": 3}, [1, 2])])
def test_a_diagonal_runs_from_start_to_end(visited, limits, positions):
    expected = np.zeros((2, 6, 4, 5))
    for position in positions:
        expected[:, position, position, position] = 10101 * position + 1
    assert (visited(TensorSpec.create("x", "f32", (6, 4, 5), batch=2), "diagonal", **limits) == expected).all()


def test_a_block_is_visited_by_offset(visited):
    result = visited(TensorSpec.create("x", "f32", (2, 3), "column_major"), "block", start=1)
    assert result.tolist() == [[0, 3, 5], [2, 4, 6]]


@pytest.mark.parametrize(
    ("mode", "options", "message"),
    [
        ("diagonal", {"end": 5}, "start <= end <= 4"),
        ("tensor", {"start": 1}, "for mode diagonal or block"),
        ("block", {"block": (8, 8, 1)}, "one dimension"),
    ],
)
def test_a_range_or_geometry_that_cannot_be_meant_is_refused(mode, options, message):
    with pytest.raises(ConfigError, match=message):
        for_each_launch(Build(SOURCE, "F"), TensorSpec.create("x", "f32", (4, 9)), mode, (), **options)
