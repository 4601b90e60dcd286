import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import ConfigError
from pipeline.tensor.packing import pack, unpack
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec


def cutlass_cases(shared, name):
    return json.loads((shared / "cutlass" / f"{name}.json").read_text())


def test_offsets_and_capacities_are_those_of_cutlass(shared):
    for case in cutlass_cases(shared, "layouts"):
        spec = TensorSpec.create("x", "f32", case["extent"], case["layout"], case["stride"])
        assert [TensorRef(0, spec).offset(coordinate) for coordinate in case["coords"]] == case["offsets"], case
        assert case["capacity"] in (spec.capacity, None), case
        assert not case["packed"] or spec == TensorSpec.create("x", "f32", case["extent"], case["layout"]), case


def test_sub_byte_values_pack_as_in_cutlass(shared):
    for case in cutlass_cases(shared, "subbyte"):
        spec = TensorSpec.create("x", case["dtype"], case["extent"], case["layout"], case["stride"])
        storage = pack(np.array(case["values"], spec.dtype.numpy), spec)
        assert storage.tobytes().hex() == case["bytes"], case
        assert unpack(storage, spec).tolist() == case["values"], case


@pytest.mark.parametrize(("layout", "order"), [("row_major", "C"), ("column_major", "F")])
def test_packed_layouts_of_any_rank_are_those_of_numpy(layout, order):
    extent = (2, 3, 1, 5, 4)
    expected = np.arange(120).reshape(extent, order=order)
    assert (TensorSpec.create("x", "u8", extent, layout).offsets() == expected).all()


def test_strides_may_be_listed_as_numpy_lists_them():
    by_axis = TensorSpec.create("x", "f32", (2, 3, 4), stride=(24, 8, 1))
    assert by_axis == TensorSpec.create("x", "f32", (2, 3, 4), stride=8)
    assert by_axis.strides == (24, 8, 1)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 13)), min_size=1, max_size=3), st.integers(0, 30))
def test_overlap_padding_and_capacity_agree_with_listing_every_offset(axes, batch_stride):
    extent, stride = zip(*axes, strict=True)
    spec = TensorSpec.create("x", "u8", extent, "strided", stride, 2, batch_stride)
    offsets = [np.dot(at, (batch_stride, *stride)) for at in itertools.product(*map(range, (2, *extent)))]
    assert spec.overlaps == (len(set(offsets)) < len(offsets))
    assert max(offsets) < spec.capacity
    assert spec.has_padding or len(set(offsets)) == spec.capacity


def test_an_empty_tensor_has_no_storage():
    spec = TensorSpec.create("x", "s4", (0, 5), batch=3, batch_stride=100)
    assert (spec.shape, spec.size, spec.nbytes, spec.overlaps) == ((3, 0, 5), 0, 0, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extent": (4, -3)}, r"tensors\.B\.extent: -3 is negative"),
        ({"extent": (2.5,)}, r"tensors\.B\.extent: 2\.5 is not a whole number"),
        ({"extent": ()}, r"tensors\.B\.extent: it has 0 axes"),
        ({"extent": (1,) * 17}, r"tensors\.B\.extent: it has 17 axes"),
        ({"dtype": "f31"}, r"tensors\.B\.dtype: 'f31' is not an element type"),
        ({"layout": "colmajor"}, r"tensors\.B\.layout: .* Did you mean column_major"),
        ({"layout": "nhwc"}, r"tensors\.B\.layout: nhwc is for tensors with 4 axes"),
        ({"layout": "row_major_interleaved_N"}, r"tensors\.B\.layout: put the size of a group"),
        ({"layout": "strided"}, r"tensors\.B\.stride: .* one stride for each of its 2 axes"),
        ({"layout": "column_major", "stride": 100}, r"tensors\.B\.stride: 100 is less than the 128 rows"),
        ({"layout": "row_major_interleaved_4", "stride": 255}, r"tensors\.B\.stride: 255 is less than the 256"),
        ({"stride": (128, 2)}, r"tensors\.B\.stride: .* use layout strided"),
        ({"batch": 0}, r"tensors\.B\.batch: 0 is too small"),
        ({"layout": "strided", "stride": (1, 1)}, r"tensors\.B\.stride: with \[1, 1\], .* overlap"),
        ({"batch": 2, "batch_stride": 64}, r"tensors\.B\.batch_stride: .* overlap.* Use 8192"),
    ],
)
def test_a_bad_output_is_refused_by_name_and_cause(options, message):
    with pytest.raises(ConfigError, match=message):
        TensorSpec.create("B", **{"dtype": "f32", "extent": (128, 64)} | options).require_distinct()


def test_a_ref_moves_by_elements_and_keeps_its_place_in_a_byte():
    ref = TensorRef(1024, TensorSpec.create("x", "s4", (4, 5), batch=2))
    moved = ref.add_coord_offset((1, 0))
    assert moved.data() == ref.at((1, 0)) == ref.at_index(5) == (1026, 4)
    assert moved - (1, 0) == ref
    assert ref.batch(1).data() == ref.at_index(20) == (1034, 0)
    assert ref.with_stride(0, 8).at((1, 1)) == (1028, 4)
    assert ref.good() and not ref.reset().good()
