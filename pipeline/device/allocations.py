"""Named device memory, with guard bands, reused from case to case."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pipeline.device.protocol import Device
from pipeline.errors import NotSupported
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec

GUARD_BYTES = 16384  # before the first byte of every allocation, and straight after its last
_GRANULE = 512
_IDLE_BYTES = 256 << 20  # the most that the pool holds on to once it fails to serve a request


class _Block(NamedTuple):
    nbytes: int
    address: int


class Allocations(Mapping[str, TensorRef]):
    """Tensors by name. A raw block is listed as a tensor of bytes."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._names: dict[str, TensorRef] = {}
        self._live: dict[int, _Block] = {}  # by the tensor's pointer, named or not
        self._pool: list[_Block] = []

    def __getitem__(self, name: str) -> TensorRef:
        return self._names[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @staticmethod
    def footprint(specs: Iterable[TensorSpec]) -> int:
        """The bytes that these tensors take, guard bands included."""
        return sum(-(-spec.nbytes // _GRANULE) * _GRANULE + 2 * GUARD_BYTES for spec in specs)

    def available_bytes(self) -> int:
        return self._device.free_bytes() + self._pooled_bytes()

    def has_room(self, specs: Sequence[TensorSpec]) -> bool:
        needed = self.footprint(specs)
        return needed <= self._pooled_bytes() or needed <= self.available_bytes()  # to ask the driver is slow

    def require(self, specs: Sequence[TensorSpec]) -> None:
        """Raises NotSupported, having allocated nothing, unless all these tensors fit at once."""
        if not self.has_room(specs):
            raise self._too_large("its tensors need", self.footprint(specs))

    def add_tensor(self, spec: TensorSpec) -> TensorRef:
        """The contents are whatever the memory held before."""
        if spec.name in self._names:
            raise ValueError(f"{spec.name} is already allocated: free or forget it first")
        self._names[spec.name] = self.add_unnamed(spec)
        return self._names[spec.name]

    def add_unnamed(self, spec: TensorSpec) -> TensorRef:
        block = self._take(spec)
        ref = TensorRef(block.address + GUARD_BYTES, spec)
        self._live[ref.pointer] = block
        return ref

    def add_block(self, name: str, nbytes: int) -> int:
        return self.add_tensor(TensorSpec.create(name, "u8", nbytes)).pointer

    def forget(self, name: str) -> TensorRef:
        """Drops the name. The memory lives on, until it is freed by its TensorRef or with everything else."""
        return self._names.pop(name)

    def rebind(self, name: str, target: TensorRef | str) -> None:
        """Points a name, new or not, at a live allocation. What it named before lives on."""
        ref = self._names[target] if isinstance(target, str) else target
        if ref.pointer not in self._live:
            raise ValueError(f"{name} cannot be bound to {ref.spec.name}, which is not a live allocation")
        self._names[name] = ref

    def free(self, target: TensorRef | str) -> None:
        """Returns the memory to the pool, and drops every name for it."""
        pointer = (self._names[target] if isinstance(target, str) else target).pointer
        self._pool.append(self._live.pop(pointer))
        self._names = {name: ref for name, ref in self._names.items() if ref.pointer != pointer}

    def release_all(self) -> None:
        """Frees every allocation, named or not."""
        self._pool.extend(self._live.values())
        self._live.clear()
        self._names.clear()

    def trim(self) -> None:
        """Gives the pool's memory back to the device."""
        while self._pool:
            self._device.free(self._pool.pop().address)

    def _pooled_bytes(self) -> int:
        return sum(block.nbytes for block in self._pool)

    def _take(self, spec: TensorSpec) -> _Block:
        nbytes = self.footprint([spec])
        # A loose fit would waste memory that `require` counted on.
        if fitting := [block for block in self._pool if 0 <= block.nbytes - nbytes <= max(nbytes // 64, 1 << 16)]:
            self._pool.remove(block := min(fitting))
            return block
        if self._pooled_bytes() > _IDLE_BYTES or nbytes > self._device.free_bytes():
            self.trim()
        try:
            if nbytes <= self._device.facts.memory_bytes:
                return _Block(nbytes, self._device.allocate(nbytes))
        except MemoryError:
            pass
        raise self._too_large(f"{spec.name} needs", nbytes)

    def _too_large(self, subject: str, needed: int) -> NotSupported:
        free = self.available_bytes()
        return NotSupported(
            f"The problem is too large for {self._device.facts.name}: {subject} {needed} bytes "
            f"({needed / 2**30:.1f} GiB) of memory, and {free} bytes ({free / 2**30:.1f} GiB) are free."
        )
