"""The process that owns one device and runs cases on it, in the order they arrive."""

import ctypes
import errno
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, NoReturn

from pipeline.errors import ConfigError, KernelbedError, Status
from pipeline.results.record import Outcome
from pipeline.sweep.deadline import Deadline
from pipeline.sweep.gpu_lock import GpuLock

if TYPE_CHECKING:
    from pipeline.compiler.program import Binary, Build
    from pipeline.stages.bench import Bench
    from pipeline.stages.plan import Plan

_PR_SET_PDEATHSIG = 1
_DISK_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)
_LIBC = ctypes.CDLL(None)


@dataclass(frozen=True)
class Order:
    plan: "Plan"
    binaries: "dict[Build, Binary]"
    blob_folder: Path
    timeout_s: float
    is_timed: bool


@dataclass(frozen=True)
class Reply:
    """The first one, with no result, says that the device is open. A bare exception ends the whole run."""

    result: Outcome | ConfigError | None = None
    is_last: bool = False


def main() -> NoReturn:
    parent, socket, deadline = map(int, sys.argv[1:])
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        _exit_at_once()
    os.set_inheritable(socket, False)  # a compiler started here must not hold it open after a crash
    connection = Connection(socket)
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
    from pipeline.stages.bench import Bench

    facts = pickle.loads(inbox.get())
    lock = GpuLock(facts.uuid) if facts.uuid else None
    with lock.held(alone=False) if lock else nullcontext():
        bench = Bench(open_device(facts), deadline.watch)
    connection.send(reply := Reply())
    while not reply.is_last:
        order: Order = pickle.loads(inbox.get())
        deadline.allowed_s = order.timeout_s
        with lock.held(alone=order.is_timed) if lock else nullcontext():
            reply = _run(bench, order)
        _flush_output()
        connection.send(reply)


def _run(bench: "Bench", order: Order) -> Reply:
    try:
        return Reply(bench.run(order.plan, order.binaries, order.blob_folder), is_last=bench.is_broken)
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
