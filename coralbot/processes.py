"""Starting, watching and stopping coralbot's own processes."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from coralbot.domain import UserError

log = logging.getLogger(__name__)

Process = subprocess.Popen[bytes]

POLL_SECONDS = 0.1
GRACE_SECONDS = 60
MAX_RELAYED_LINE_LENGTH = 10_000


def start(arguments: Sequence[str], **options: Any) -> Process:
    """Run `coralbot ARGUMENTS`. Its stdin is a pipe that closes when this process ends, however it ends."""
    # -P keeps files in the working folder from standing in for modules.
    command = [sys.executable, "-P", "-m", "coralbot", *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, **options)


def stop(processes: Iterable[Process]) -> None:
    """Ask the processes to finish, and kill any that outlasts the grace period."""
    stopping = list(processes)
    for process in stopping:
        process.terminate()
    for process in stopping:
        with process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            process.kill()


def stop_with_parent(kill_group: bool = False) -> None:
    """End this child of `start` when its parent dies, even by SIGKILL.

    The child gets SIGTERM or, with `kill_group`, the process group that it leads gets SIGKILL.
    """

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        if kill_group:
            os.killpg(os.getpid(), signal.SIGKILL)
        else:
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def relayed_output(on_line: Callable[[str], object], wait_seconds: float = 0) -> Iterator[int]:
    """Yield a file descriptor for a child's output, and pass each non-blank line to `on_line` in a thread.

    The relay lasts as long as the child. The block waits up to `wait_seconds` for its last line.
    """
    reading, writing = os.pipe()

    def relay() -> None:
        with os.fdopen(reading, errors="replace") as lines:
            while line := lines.readline(MAX_RELAYED_LINE_LENGTH):
                if line.strip():
                    on_line(line.rstrip())

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield writing
    finally:
        os.close(writing)
        thread.join(wait_seconds)


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"


def catch_stop_signals() -> Callable[[], bool]:
    """Return a function that says whether SIGTERM or Ctrl-C has arrived."""
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: received.append(number))
    return lambda: bool(received)


def supervise(commands: Mapping[str, Sequence[str]], should_stop: Callable[[], bool]) -> None:
    """Keep each command running. One that is killed starts again; one that gives up ends them all."""
    running: dict[str, Process] = {}
    try:
        while not should_stop():
            for name, arguments in commands.items():
                if name in running and (code := running[name].poll()) is not None:
                    stop([running.pop(name)])
                    if code > 0:
                        raise UserError(f"The {name} stopped with status {code}. Its reason is above.")
                    log.warning("The %s ended with status %d.", name, code)
                elif name not in running:
                    running[name] = start(arguments)
                    log.info("Started the %s as process %d.", name, running[name].pid)
            time.sleep(POLL_SECONDS)
    finally:
        stop(running.values())
