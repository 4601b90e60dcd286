import pytest

from pipeline.device.allocations import GUARD_BYTES, Allocations
from pipeline.errors import NotSupported
from pipeline.tensor.spec import TensorSpec


def vector(name, length=1000):
    return TensorSpec.create(name, "f32", length)


def test_tensors_and_blocks_are_found_by_name_and_lie_a_guard_band_apart(device):
    memory = Allocations(device)
    x, block = memory.add_tensor(vector("x")), memory.add_block("scratch", 100)
    assert (len(memory), list(memory), memory["x"], memory["scratch"].pointer) == (2, ["x", "scratch"], x, block)
    assert x.pointer % 256 == block % 256 == 0
    assert abs(x.pointer - block) >= 2 * GUARD_BYTES
    with pytest.raises(ValueError, match="already allocated"):
        memory.add_tensor(vector("x"))


def test_forgotten_memory_lives_on_and_can_be_named_again(device):
    memory = Allocations(device)
    first = memory.add_tensor(vector("x"))
    assert memory.forget("x") == first and "x" not in memory
    assert memory.add_tensor(vector("x")).pointer != first.pointer
    memory.rebind("old", first)
    memory.rebind("x", "old")
    assert memory["x"] == memory["old"] == first
    memory.free("old")
    assert not memory
    with pytest.raises(ValueError, match="not a live allocation"):
        memory.rebind("x", first)


def test_released_memory_serves_the_next_case(device):
    memory = Allocations(device)
    before = {memory.add_tensor(vector(name)).pointer for name in "xy"}
    memory.release_all()
    assert {memory.add_tensor(vector(name, 900)).pointer for name in "ab"} == before


def test_a_problem_too_large_is_not_supported_before_anything_is_allocated(device, monkeypatch):
    memory, huge = Allocations(device), vector("x", 2**50)
    monkeypatch.setattr(device, "allocate", None)
    figures = rf"{2**52 + 2 * GUARD_BYTES} bytes .* and \d+ bytes .* are free"
    with pytest.raises(NotSupported, match=figures):
        memory.require([huge])
    with pytest.raises(NotSupported, match=f"x needs {figures}"):
        memory.add_tensor(huge)
