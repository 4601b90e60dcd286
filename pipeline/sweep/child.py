"""A Python process that ends with its parent, as does everything that it starts."""

import fcntl
import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from pipeline.resources import child_environment

_SENT_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_CAUSES = {
    signal.SIGSEGV: "an illegal address",
    signal.SIGBUS: "an illegal or misaligned address",
    signal.SIGILL: "a trap",
    signal.SIGTRAP: "a trap",
    signal.SIGABRT: "a trap or a failed assertion",
    signal.SIGFPE: "an integer division by zero",
    signal.SIGKILL: "most often a lack of memory",
}


class Child:
    """Runs `module.main(socket, *descriptors)`."""

    def __init__(self, module: str, *descriptors: int) -> None:
        self.connection, theirs = Pipe()
        self._watched, self._lifeline = Pipe(duplex=False)
        arguments = (theirs.fileno(), *descriptors)
        # A fresh interpreter never imports the caller's __main__, and its own session keeps Ctrl-C from it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {module} import main; main(*{arguments})"],
            stdin=subprocess.DEVNULL,
            pass_fds=(*arguments, self._watched.fileno()),
            start_new_session=True,
            env=child_environment(),
        )
        theirs.close()
        # The system kills the child's whole group when the lifeline is written to, or closes at our death.
        fcntl.fcntl(self._watched, fcntl.F_SETOWN, -self._process.pid)
        fcntl.fcntl(self._watched, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self._watched, fcntl.F_SETFL, os.O_ASYNC)

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # the next read finds out how it died
            self.connection.send(message)

    def renice(self, increment: int) -> None:
        with suppress(OSError):  # it has ended
            os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + increment)

    def kill(self) -> None:
        """Does not wait."""
        self._process.kill()
        with suppress(OSError):  # joined already
            self._lifeline.send_bytes(b"")

    def join(self) -> None:
        self.kill()
        self._process.wait()
        for end in (self.connection, self._lifeline, self._watched):
            end.close()

    def was_killed_from_outside(self) -> bool:
        return -self._process.wait() in _SENT_FROM_OUTSIDE

    def describe_ending(self) -> str:
        if (status := self._process.wait()) >= 0:
            return f"exited with status {status}"
        number = signal.Signals(-status)
        return f"was ended by {number.name} ({_CAUSES.get(number) or signal.strsignal(number)})"


def connect(socket: int) -> Connection:
    """The child's end. Programs that the child starts must not hold it open after a crash."""
    os.set_inheritable(socket, False)
    return Connection(socket)
