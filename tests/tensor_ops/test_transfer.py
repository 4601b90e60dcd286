import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.tensor.convert import convert
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.packing import unpack
from pipeline.tensor_ops import transfer
from pipeline.tensor_ops.guards import poison, trespass


@pytest.mark.parametrize("small_capacity", [0, transfer.SMALL_CAPACITY], ids=["by kernel", "by numpy"])
@given(data=st.data(), chunk_bytes=st.sampled_from([100, 4096]))
def test_values_come_back_as_they_went(device, new_tensor, specs, monkeypatch, small_capacity, data, chunk_bytes):
    monkeypatch.setattr(transfer, "SMALL_CAPACITY", small_capacity)
    ref = new_tensor(data.draw(st.sampled_from(list(DTYPES)).flatmap(specs)))
    values = np.random.default_rng(0).normal(0, 4, ref.spec.shape)
    expected = convert(values, ref.spec.dtype).tobytes()
    poison(device, ref)
    transfer.upload(device, ref, values)

    assert unpack(device.download(ref.pointer, ref.spec.nbytes), ref.spec).tobytes() == expected
    assert trespass(device, ref) is None
    chunks = list(transfer.download_chunks(device, ref, chunk_bytes))
    assert b"".join(chunk.tobytes() for chunk in chunks) == expected
    assert max(chunk.nbytes for chunk in chunks) <= chunk_bytes
