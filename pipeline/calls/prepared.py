"""A subject made ready for arrays of one shape. A call only puts in their addresses, and launches."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import combinations
from operator import call, or_
from types import SimpleNamespace
from typing import Any

import numpy as np

from pipeline.calls.arguments import ADDRESSES_KEPT, Arguments, Place
from pipeline.calls.arrays import LEGACY_STREAM, Library, span
from pipeline.calls.recipe import Recipe, SetSymbol, Step, Zero
from pipeline.calls.site import site_of
from pipeline.device.arguments import geometry, open_library
from pipeline.device.launch import Launch, Stream
from pipeline.device.launcher import STREAM as STREAM_OF_EACH_THREAD
from pipeline.device.protocol import Addresses, DeviceFacts
from pipeline.errors import ConfigError, NotSupported
from pipeline.subjects.protocol import Subject, TensorPlan
from pipeline.subjects.python.arrays import Strided, as_strided

CALLS_KEPT = 16384  # by each function, for arrays of different shapes
ALIGNMENT = 16  # bytes: the widest load, and what TMA needs

Action = Callable[[Addresses, int], None]  # takes a call's pointers and its stream


class Prepared:
    """Takes the `given` arrays in their order, and returns them followed by the outputs that it `makes`.

    A call's pointers are theirs, then the scratch workspace, the persistent one, a null pointer and the stream.
    """

    def __init__(
        self,
        subject: Subject,
        tensors: Mapping[str, TensorPlan],
        facts: DeviceFacts,
        library: Library,
        given: Mapping[str, Any],
        makes: Mapping[str, Strided],
    ) -> None:
        recipe = Recipe(subject, tensors, facts)
        self._site, self._names, self._pointer = site_of(facts), [*given, *makes], library.pointer
        like = next(iter(given.values()))
        self._makers = [library.maker(name, like, layout) for name, layout in makes.items()]
        self._stream = library.stream(facts.ordinal) if facts.is_gpu else int
        self._layouts = [as_strided(tensors[name].spec) for name in self._names]
        self._spans = list(map(span, self._layouts))
        self._reach = [size + -size % ALIGNMENT for size in self._spans]
        self._pairs = [  # of a written array and another that the caller gave
            (first, second)
            for first, second in combinations(range(len(given)), 2)
            if any(tensors[self._names[each]].role != "input" for each in (first, second))
        ]

        (scratch, self._scratch_bytes), (kept, self._kept_bytes) = map(recipe.workspace, (False, True))
        count = len(self._names)
        places: dict[str, Place] = dict.fromkeys(recipe.tensors, (count + 2, 0))
        places |= {name: (index, 0) for index, name in enumerate(self._names)}
        places |= {name: (count, offset) for name, offset in scratch.items()}
        places |= {name: (count + 1, offset) for name, offset in kept.items()}
        self._kept_for = hash((*(each.key for each in recipe.binaries.values()), *map(recipe.tensors.get, kept)))
        self._has_workspace = bool(self._scratch_bytes or self._kept_bytes)
        if self._has_workspace and library.name != "DLPack":
            whole = Strided((self._scratch_bytes + self._kept_bytes,), (1,), np.dtype(np.uint8))
            self._make_workspace = library.maker("workspace", like, whole)

        def bind(*_: object) -> None:
            self._once, self._actions = (
                [self._action(step, recipe, places) for step in steps] for steps in (recipe.once, recipe.steps)
            )

        self._queue_run, self._check_once = self._site.queue.run, lru_cache(ADDRESSES_KEPT)(self._check)
        self._queue_run(bind, (), [], 0)
        self._work = self._actions[0] if len(self._actions) == 1 and not self._has_workspace else self._run

    def __call__(self, arrays: Sequence[Any]) -> Sequence[Any]:
        arrays, stream = [*arrays, *map(call, self._makers)], self._stream()
        pointers = (*map(self._pointer, arrays), 0, 0, 0, stream or LEGACY_STREAM)
        self._check_once(pointers)
        self._queue_run(self._work, pointers, self._reach, stream)
        return arrays

    def _check(self, pointers: Addresses) -> None:
        if reduce(or_, pointers[:-1]) % ALIGNMENT:
            self._check_alignment(pointers)
        for first, second in self._pairs:
            if -self._spans[second] < pointers[second] - pointers[first] < self._spans[first]:
                self._check_overlap(first, second, pointers)

    def _run(self, pointers: Addresses, stream: int) -> None:
        is_new = False
        if self._has_workspace:
            site, kept = self._site, 0
            if is_new := site.queue.is_capturing(stream):  # the graph gets its own, so that it may run on any stream
                scratch = self._pointer(_held := self._make_workspace())
                kept = scratch + self._scratch_bytes
            else:
                owner = threading.get_ident() if stream == STREAM_OF_EACH_THREAD else stream
                scratch = site.scratch(owner, self._scratch_bytes)
                if self._kept_bytes and not (kept := site.persistent.get((owner, self._kept_for), 0)):
                    kept = site.persistent[owner, self._kept_for] = site.queue.device.allocate(self._kept_bytes)
                    is_new = True
            pointers = (*pointers[:-4], scratch, kept, *pointers[-2:])
        for action in (*self._once, *self._actions) if is_new else self._actions:
            action(pointers, stream)

    def _action(self, step: Step, recipe: Recipe, places: Mapping[str, Place]) -> Action:
        queue = self._site.queue
        if isinstance(step, Launch):
            return self._launching(step, recipe, places)
        (index, offset), nbytes = places[step.tensor], recipe.tensors[step.tensor].spec.nbytes
        if not nbytes:
            return _nothing
        if isinstance(step, Zero):
            return lambda pointers, stream: queue.zero(pointers[index] + offset, nbytes, stream)
        assert isinstance(step, SetSymbol)
        symbol, size = self._site.kernel(recipe.binaries[step.build]).symbol(step.symbol)
        if nbytes > size:
            raise NotSupported(
                f"kernel.constants.{step.symbol}: the value is {nbytes} bytes, but the symbol is {size}."
            )
        nbytes = self._spans[index] if index < len(self._spans) else nbytes
        return lambda pointers, stream: queue.copy(symbol, pointers[index] + offset, nbytes, stream)

    def _launching(self, launch: Launch, recipe: Recipe, places: Mapping[str, Place]) -> Action:
        queue, binary = self._site.queue, recipe.binaries[launch.build]
        arguments = Arguments(queue, launch, binary, recipe.specs, places)
        if launch.build.is_launcher:
            start = _calling(open_library(queue.device, launch, binary).call, launch, arguments)
        else:
            shape = geometry(launch, kernel := self._site.kernel(binary))
            if 0 in shape.grid:
                return _nothing
            start = queue.launcher(kernel, shape, arguments.values)

        memory, packed_for = arguments.memory, arguments.packed_for

        def action(pointers: Addresses, stream: int) -> None:
            memory[:] = packed_for(pointers)
            start(stream)

        return action

    def _check_alignment(self, pointers: Addresses) -> None:
        for name, pointer, nbytes in zip(self._names, pointers, self._spans, strict=False):
            if nbytes and pointer % ALIGNMENT:
                raise ConfigError(
                    f"{name}: its alignment is {pointer & -pointer} bytes, and kernels need {ALIGNMENT}. "
                    "Pass a copy, or start the slice elsewhere."
                )

    def _check_overlap(self, first: int, second: int, pointers: Addresses) -> None:
        """Slices of one wider array interleave, and may still share no element."""
        one, other = (_unbacked(self._layouts[at], pointers[at]) for at in (first, second))
        if np.shares_memory(one, other):
            raise ConfigError(
                f"{self._names[second]}: it overlaps {self._names[first]}, and the kernel writes one of them. "
                "It was verified with tensors apart, so pass a copy."
            )


def _calling(launcher: Callable[[list[bytes]], None], launch: Launch, arguments: Arguments) -> Callable[[int], None]:
    def start(stream: int) -> None:
        if stream and Stream() not in launch.args:
            raise NotSupported(f"{launch.key}.args: the launcher takes no stream, so it runs only on the default one.")
        launcher(list(map(bytes, arguments.values)))

    return start


def _unbacked(layout: Strided, pointer: int) -> np.ndarray:
    """An array that only has addresses. It must never be read."""
    fields = {
        "shape": layout.shape,
        "strides": layout.byte_strides,
        "typestr": f"|V{layout.item.itemsize}",
        "data": (pointer, True),
    }
    return np.asarray(SimpleNamespace(__array_interface__=fields))


def _nothing(pointers: Addresses, stream: int) -> None:
    pass
