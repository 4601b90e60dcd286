import json

import numpy as np
import pytest

from pipeline.tensor.convert import convert
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.sparse import VALID_NIBBLES, compress, expand


def test_patterns_and_expansion_are_those_of_cutlass(shared):
    for case in json.loads((shared / "cutlass" / "sparse.json").read_text()):
        if case["kind"] == "valid_nibbles":
            assert list(VALID_NIBBLES[case["element_bits"]]) == case["nibbles"]
        else:
            kept = convert(case["compressed"], DTYPES[case["dtype"]])
            assert expand(kept, np.array(case["meta"])).astype(float).tolist() == case["expanded"]


def test_compress_keeps_the_values_that_are_not_zero_and_says_where():
    dense = np.array([[0, 1, 0, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4]], np.float16)
    kept, meta = compress(dense)
    assert (kept.tolist(), meta.tolist()) == ([[1, 2, 3, 0, 0, 0, 0, 4]], [[0xC44D]])
    assert (expand(kept, meta) == dense).all()


def test_32_bit_elements_keep_one_of_two():
    dense = np.array([[0, 1, 2, 0, 0, 0, 0, 3]], np.float32)
    kept, meta = compress(dense)
    assert (kept.tolist(), meta.tolist()) == ([[1, 2, 0, 3]], [[0xE44E]])
    assert (expand(kept, meta) == dense).all()


def test_a_dense_group_and_an_invalid_pattern_are_refused():
    with pytest.raises(ValueError, match="more than 2 of 4"):
        compress(np.ones((1, 16), np.float16))
    with pytest.raises(ValueError, match="not valid"):
        expand(np.ones((1, 8), np.float16), np.array([[0x4445]]))
