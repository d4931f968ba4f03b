"""Starting, watching and stopping coralbot's own processes."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from coralbot.domain import UserError

log = logging.getLogger(__name__)

Process = subprocess.Popen[bytes]

POLL_SECONDS = 0.1
GRACE_SECONDS = 60


def start(arguments: Sequence[str], **options: Any) -> Process:
    """Run `coralbot ARGUMENTS`. Its stdin is a pipe that closes when this process ends, however it ends."""
    # -P keeps files in the working folder from standing in for modules.
    command = [sys.executable, "-P", "-m", "coralbot", *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, **options)


def stop(processes: Iterable[Process]) -> None:
    """Ask them all to finish, and kill any that outlasts the grace period."""
    stopping = list(processes)
    for process in stopping:
        process.terminate()
    for process in stopping:
        with process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            process.kill()


def stop_with_parent() -> None:
    """In a child of `start`: treat the parent's death, even by SIGKILL, as a SIGTERM."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def catch_stop_signals() -> Callable[[], bool]:
    """Returns a function that says whether SIGTERM or Ctrl-C has arrived."""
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
