"""Runs a command that shares this process's terminal and receives its signals."""

import contextlib
import logging
import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence

log = logging.getLogger("harness")

POLL_INTERVAL_SECONDS = 0.05
_FORWARDED_SIGNALS = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT")


class ChildProcess:
    """One command, in the same process group as this process, so that the shell's job control applies to both."""

    def __init__(self, on_signal_after_exit: Callable[[], None]) -> None:
        """Store `on_signal_after_exit`, which is called for a signal that arrives once the command has exited."""
        self._on_signal_after_exit = on_signal_after_exit
        self._pending_signals: deque[int] = deque()
        self._has_exited = False
        self.has_started = False

    @contextlib.contextmanager
    def forward_signals(self) -> Iterator[None]:
        """Catch the signals that would terminate this process. An ignored signal stays ignored, as under nohup."""
        numbers = [getattr(signal, name) for name in _FORWARDED_SIGNALS if hasattr(signal, name)]
        previous_handlers = {
            number: signal.signal(number, self._handle_signal)
            for number in numbers
            if signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

    def run_command(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        """Run `command` with `environment`, and return its exit status as a POSIX shell would report it."""
        try:
            # Descriptors that this process inherited are passed on. Those that Python opened are not inheritable.
            process = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            log.error("Cannot run %r: %s.", command[0], error.strerror)
            return 127 if isinstance(error, FileNotFoundError) else 126
        self.has_started = True
        # A blocking wait would not be interrupted by a signal that the kernel delivers to another thread.
        while (return_code := process.poll()) is None:
            while self._pending_signals:
                process.send_signal(self._pending_signals.popleft())
            time.sleep(POLL_INTERVAL_SECONDS)
        self._has_exited = True
        return return_code if return_code >= 0 else 128 - return_code

    def _handle_signal(self, number: int, frame: object) -> None:
        if self._has_exited:
            self._on_signal_after_exit()
        # The terminal sends a keyboard signal to the whole process group. Many agents exit at a second Ctrl-C.
        elif not (self.has_started and signal.Signals(number).name in _KEYBOARD_SIGNALS and _is_foreground_job()):
            self._pending_signals.append(number)


def _is_foreground_job() -> bool:
    if os.name != "posix":
        return True
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
