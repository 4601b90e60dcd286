import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.device.allocations import GUARD_BYTES
from pipeline.tensor.convert import widen
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.guards import poison, request_trespass, trespass
from pipeline.tensor_ops.transfer import download, upload


def flip_bit(device, ref, offset):
    """Of the element at this offset, in the part that is nearest to the tensor's start."""
    address, bit = ref.data(offset)
    if offset < 0:
        address += (ref.spec.dtype.bits - ref.spec.dtype.part.bits) // 8
    device.upload(address, device.download(address, 1) ^ 1 << bit)


@given(data=st.data(), variant=st.integers(0, 1))
def test_a_changed_bit_is_reported_unless_an_element_owns_it(device, new_tensor, specs, data, variant):
    ref = new_tensor(data.draw(st.sampled_from(list(DTYPES)).flatmap(specs)))
    spec = ref.spec
    owned = set(spec.offsets().ravel().tolist())
    padding = sorted(set(range(spec.capacity)) - owned)
    reports = {-1: "written 0 bytes before the start", spec.capacity: "written 0 bytes past the end", max(owned): None}
    for offset in data.draw(st.lists(st.sampled_from(padding), min_size=3, max_size=3)) if padding else ():
        reports[offset] = f"written to padding, first at element offset {offset}"
    for offset, report in reports.items():
        poison(device, ref, variant)
        upload(device, ref, 0)
        flip_bit(device, ref, offset)
        found = trespass(device, ref, variant)
        assert found.endswith(report) if report else found is None


@pytest.mark.parametrize("name", ["s4", "f32", "cf64"])
@pytest.mark.parametrize(("stride", "gap"), [((2, 3), 6), ((2, 2), 3), ((0, 3), 2)])
def test_padding_is_found_between_tangled_and_repeated_strides(device, new_tensor, name, stride, gap):
    ref = new_tensor("x", name, (3, 2), "strided", stride)
    poison(device, ref)
    upload(device, ref, 0)
    assert trespass(device, ref) is None
    flip_bit(device, ref, gap)
    assert trespass(device, ref).endswith(f"padding, first at element offset {gap}")


def test_the_report_counts_what_was_written_to_the_far_ends_of_both_bands(device, new_tensor):
    ref = new_tensor("x", "f32", 5)
    poison(device, ref)
    device.memset(ref.pointer + 20 + GUARD_BYTES - 8, 0, 8)
    device.memset(ref.pointer - GUARD_BYTES, 0, 4)
    assert trespass(device, ref) == (
        f"8 bytes written {GUARD_BYTES - 8} bytes past the end, and "
        f"4 bytes written {GUARD_BYTES - 4} bytes before the start"
    )


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_no_constant_copy_or_arithmetic_leaves_the_poison_as_it_was(device, new_tensor, dtype):
    def poisoned(name, variant):
        ref = new_tensor(name, dtype, 8)
        poison(device, ref, variant)
        return download(device, ref), device.download(ref.pointer, ref.spec.nbytes)

    (values, first), (_, second) = poisoned("x", 0), poisoned("x", 1)
    if not dtype.has_nan:
        assert (first ^ second == 0xFF).all() and first.any() and second.any()
    else:
        assert np.isnan(widen(values, dtype)).all() and (first != second).any()
        with np.errstate(invalid="ignore"):
            assert dtype.bits == 8 or (values + values.dtype.type(0)).tobytes() != values.tobytes()
    assert len({poisoned(name, 1)[1].tobytes() for name in "ABCDxy"}) == 6


def test_reports_keep_apart_however_many_are_requested_before_one_is_read(device, new_tensor):
    ref = new_tensor(TensorSpec.create("x", "u8", 4))
    poison(device, ref)
    requested = []
    for count in range(400):  # more than one download holds
        flip_bit(device, ref, 4 + count)
        requested.append(request_trespass(device, ref, 0))
    assert [int(report().split()[0]) for report in reversed(requested)] == [*range(400, 0, -1)]
