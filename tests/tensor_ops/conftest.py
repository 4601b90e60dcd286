import pytest
from hypothesis import strategies as st

from pipeline.tensor.spec import TensorSpec


@pytest.fixture(scope="session")
def specs():
    """A strategy for small tensors of every layout, padded or not, whose elements do not overlap."""
    return _specs


@st.composite
def _specs(draw, dtype, like=None):
    rank = draw(st.sampled_from([1, 2, 2, 2, 3, 4, 5]))
    length = st.sampled_from([1, 2, 3, 5, 8, 16, 19, 32, 67][: 9 if rank < 3 else 5])
    extent = like.extent if like else tuple(draw(length) for _ in range(rank))
    rank, padding = len(extent), st.sampled_from([0, 0, 1, 3, 8])
    layouts = ["row_major", "column_major", "strided"] + ["nhwc", "nchw"] * (rank == 4)
    layouts += ["row_major_interleaved_4", "column_major_interleaved_3", "column_major_interleaved_32"] * (rank == 2)
    layout = draw(st.sampled_from(layouts))

    stride = None
    if layout == "strided":
        stride, step = [0] * rank, draw(st.sampled_from([1, 1, 2]))
        for axis in draw(st.permutations(range(rank))):
            stride[axis], step = step, step * extent[axis] + draw(padding)
    elif rank == 2:
        stride = TensorSpec.create("x", dtype, extent, layout).layout.strides[layout.startswith("column")]
        stride += draw(padding)
    batch = like.batch if like else draw(st.sampled_from([1, 1, 3]))
    batch_stride = TensorSpec.create("x", dtype, extent, layout, stride).capacity + draw(padding)
    return TensorSpec.create("x", dtype, extent, layout, stride, batch, batch_stride)
