"""The process that owns one device and runs cases on it, in the order they arrive."""

import ctypes
import errno
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, NoReturn

from pipeline.errors import ConfigError, KernelbedError, Status
from pipeline.results.record import Outcome
from pipeline.sweep.child import connect
from pipeline.sweep.deadline import COMPILE_LIMIT, KERNEL_LIMIT, REFERENCE_LIMIT, Deadline
from pipeline.sweep.gpu_lock import GpuLock

if TYPE_CHECKING:
    from pipeline.compiler.program import Binary, Build
    from pipeline.operations.plan import Plan
    from pipeline.stages.bench import Bench
    from pipeline.stages.sanitize import Defer, Deferred

_DISK_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)
_LIBC = ctypes.CDLL(None)


@dataclass(frozen=True)
class Order:
    plan: "Plan"
    binaries: "dict[Build, Binary]"
    blob_folder: Path
    kernel_limit_s: float
    reference_limit_s: float
    is_timed: bool
    may_defer: bool = False  # its sanitizer
    is_retry: bool = False


@dataclass(frozen=True)
class Reply:
    """The first one, with no result, says that the device is open. A bare exception ends the whole run."""

    result: Outcome | ConfigError | None = None
    is_last: bool = False
    is_provisional: bool = False  # the result, should the worker hang or die before it says more
    deferred: "Deferred | None" = None  # in place of a result: for the parent to run, and to add to the result


def main(socket: int, deadline: int) -> NoReturn:
    connection = connect(socket)
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_receive, args=(connection, inbox), daemon=True).start()
    try:
        _serve(inbox, connection, Deadline(deadline))
    except (KernelbedError, OSError) as error:
        with suppress(ConnectionError):
            connection.send(error if isinstance(error, OSError) else KernelbedError(str(error)))
    _exit_at_once()


def _receive(connection: Connection, inbox: SimpleQueue[bytes]) -> None:
    """Always reads, so the parent never blocks on a worker that is busy or hung."""
    with suppress(EOFError, ConnectionError):
        while True:
            inbox.put(connection.recv_bytes())
    _exit_at_once()


def _serve(inbox: SimpleQueue[bytes], connection: Connection, deadline: Deadline) -> None:
    from pipeline.device.discovery import open_device
    from pipeline.measure.timing import Watch
    from pipeline.stages.bench import Bench

    class OrdersWatch(Watch):
        def __call__(self, activity: str = "", compiles: bool = False) -> AbstractContextManager:
            if compiles:
                return deadline.waiting(activity, COMPILE_LIMIT, order.plan.config.kernel.compile_timeout_s)
            if activity:
                return deadline.waiting(activity, REFERENCE_LIMIT, order.reference_limit_s)
            return deadline.waiting("the kernel", KERNEL_LIMIT, order.kernel_limit_s)

        def blaming(self, baseline: str) -> AbstractContextManager:
            return deadline.blaming(baseline)

    watch = OrdersWatch()
    facts = pickle.loads(inbox.get())
    with _turn_on_gpu(facts.uuid, deadline, alone=False):
        bench = Bench(open_device(facts), watch, lambda outcome: connection.send(Reply(outcome, is_provisional=True)))
    connection.send(reply := Reply())
    if facts.is_gpu and inbox.empty():  # the first kernel is still being compiled
        import_module("pipeline.device.cuda.telemetry")
    while not reply.is_last:
        order: Order = pickle.loads(inbox.get())
        with _turn_on_gpu(facts.uuid, deadline, alone=order.is_timed):
            reply = _run(bench, order, lambda deferred: connection.send(Reply(deferred=deferred)))
        _flush_output()
        connection.send(reply)


@contextmanager
def _turn_on_gpu(uuid: str, deadline: Deadline, alone: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if uuid:
            with deadline.waiting("the GPU, which another run of kernelbed holds"):
                stack.enter_context(GpuLock(uuid).held(alone))
        yield


def _run(bench: "Bench", order: Order, defer: "Defer") -> Reply:
    try:
        outcome = bench.run(order.plan, order.binaries, order.blob_folder, defer if order.may_defer else None)
        return Reply(outcome, is_last=bench.is_broken)
    except ConfigError as error:
        return Reply(error, is_last=bench.is_broken)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _DISK_FAILURES:
            raise  # it says nothing about the case
        message = f"{type(error).__name__}: {error}\n{traceback.format_exc()}"
        return Reply(Outcome(Status.RUNTIME_ERROR, message), is_last=True)


def _flush_output() -> None:
    """What a kernel or a reference printed."""
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    _LIBC.fflush(None)


def _exit_at_once() -> NoReturn:
    os._exit(0)  # the system frees a context faster than Python's shutdown, which may hang after a fault
