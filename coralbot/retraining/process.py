"""One training, as a process of its own that the worker starts and watches."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from pydantic import BaseModel

from coralbot import processes
from coralbot.config import ENV_PREFIX
from coralbot.config.training import TrainingSettings
from coralbot.domain import Timestamp
from coralbot.logs import logged_output
from coralbot.storage.model_registry import ModelKind

JOB_FILE = "order.json"
NICENESS = 10
# What the process prints must fit a pipe that is read only once it has ended.
MAX_OUTCOME_LENGTH = 1_000

_FORGE_VARIABLES = (ENV_PREFIX, "GITHUB_", "GH_", "GITLAB_", "GLAB_", "CI_JOB_", "CREDENTIALS_DIRECTORY")
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "ORT_INTRA_OP_NUM_THREADS",
)


class TrainingJob(BaseModel, frozen=True):
    """All that the process is told. It never reads coralbot.yaml."""

    data: Path
    tenant: str
    kind: ModelKind
    is_requested: bool
    now: Timestamp
    settings: TrainingSettings
    workflow_labels: tuple[str, ...]
    topic_labels: tuple[str, ...]


class TrainingProcess:
    """It works in an empty folder, and in a process group of its own, so that all it starts ends with it."""

    def __init__(self, order: TrainingJob, folder: Path, lock: IO[str]) -> None:
        self._folder = folder
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(exist_ok=True)
        folder.mkdir(mode=0o700)
        (folder / JOB_FILE).write_text(order.model_dump_json(), "utf-8")
        with logged_output("coralbot.training") as stderr:
            self._process = processes.start(
                ["models", "run-scheduled"],
                cwd=folder,
                env=_environment(os.environ, order.settings.threads),
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
                pass_fds=[lock.fileno()],
            )

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def finish(self) -> tuple[int, str]:
        """Ends what is left of it, and gives its exit status and last words."""
        self.kill()
        said, _ = self._process.communicate()
        shutil.rmtree(self._folder, ignore_errors=True)
        return self._process.returncode, said.decode(errors="replace").strip()


def become_run() -> TrainingJob:
    """In the process itself: give way to serving, and die with the worker, however that dies."""

    def watch() -> None:
        os.read(0, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    order = TrainingJob.model_validate_json(Path(JOB_FILE).read_bytes())
    os.nice(NICENESS)
    # Linux may share the cores out among sessions first, and this process has one of its own.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(NICENESS))
    threading.Thread(target=watch, daemon=True).start()
    return order


def _environment(own: Mapping[str, str], threads: int) -> dict[str, str]:
    kept = {name: value for name, value in own.items() if not name.upper().startswith(_FORGE_VARIABLES)}
    return kept | dict.fromkeys(_THREAD_VARIABLES, str(threads))
