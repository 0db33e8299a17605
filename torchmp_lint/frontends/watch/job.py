"""Runs the command as a shell would: same streams, same process group, same signals."""

from __future__ import annotations

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from signal import SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2
from subprocess import PIPE
from typing import NamedTuple

from ...diagnostics.errors import UsageError

_PASSED_ON = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}


class Signal(NamedTuple):
    number: int
    to_group: bool
    """It went to the whole process group, as Ctrl-C does, so the command has it already."""


class Job:
    """While it is open, signals to this process wait for `next_signal`."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.status: int | None = None
        """Once the command has ended. Negative for a signal."""
        self._signals = {s for s in _PASSED_ON if signal.getsignal(s) is not signal.SIG_IGN}
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {SIGCHLD, *self._signals})
        self._witness = _Witness()
        try:
            self.pid = os.posix_spawnp(
                command[0],
                list(command),
                environment,
                setsigmask=self._mask,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these.
            )
        except (OSError, ValueError) as error:
            self.close()
            reason = getattr(error, "strerror", None) or str(error)
            raise UsageError(f"cannot run {command[0]!r}: {reason.lower()}") from None

    def next_signal(self, timeout: float) -> Signal | None:
        """Wait for a signal, or for the command to end."""
        received = signal.sigtimedwait({SIGCHLD, *self._signals}, timeout)
        if self.status is None:
            ended, status = os.waitpid(self.pid, os.WNOHANG)
            self.status = os.waitstatus_to_exitcode(status) if ended else None
        if received is None or received.si_signo not in self._signals:
            return None
        number = received.si_signo
        to_group = self._witness.takes(number)
        while to_group and signal.sigtimedwait({number}, 0):
            self._witness.takes(number)  # A quick repeat may have reached it as one signal.
        return Signal(number, to_group)

    def pass_on(self, received: Signal) -> None:
        if not received.to_group and self.status is None:
            os.kill(self.pid, received.number)

    def close(self) -> None:
        self._witness.close()
        while signal.sigtimedwait(self._signals, 0):
            pass  # These were meant for the command.
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)


class _Witness:
    """An idle member of our process group, since a signal does not say whom else it was sent to."""

    _PROGRAM = (
        "import os, _signal\n"
        "while asked := os.read(0, 1):\n"
        "    os.write(1, b'y' if _signal.sigtimedwait(list(asked), 0) else b'n')"
    )

    def __init__(self) -> None:
        command = [sys.executable, "-IS", "-c", self._PROGRAM]
        self._process = subprocess.Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE)

    def takes(self, signal_number: int) -> bool:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(bytes([signal_number]))
        return self._process.stdout.read(1) == b"y"

    def close(self) -> None:
        with self._process:
            self._process.kill()


def exit_status(status: int, may_die: bool) -> int:
    """A signal that ended the command ends this process too, since a shell can tell."""
    if status < 0 and may_die:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return 128 - status if status < 0 else status
