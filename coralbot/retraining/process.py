"""One training, as a process of its own that the worker starts and watches."""

import logging
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from pydantic import BaseModel

from coralbot import processes
from coralbot.config import ENV_PREFIX
from coralbot.config.training import TrainingSettings
from coralbot.domain import Timestamp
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
    """The inputs of the training process, which never reads coralbot.yaml."""

    data: Path
    tenant: str
    kind: ModelKind
    is_requested: bool
    now: Timestamp
    settings: TrainingSettings
    workflow_labels: tuple[str, ...]
    topic_labels: tuple[str, ...]


class TrainingProcess:
    """A running training, in an empty folder and in a process group that ends with it."""

    def __init__(self, job: TrainingJob, folder: Path, lock: IO[str]) -> None:
        self._folder = folder
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(exist_ok=True)
        folder.mkdir(mode=0o700)
        (folder / JOB_FILE).write_text(job.model_dump_json(), "utf-8")
        with processes.relayed_output(logging.getLogger("coralbot.training").info) as stderr:
            self._process = processes.start(
                ["models", "run-scheduled"],
                cwd=folder,
                env=_environment(os.environ, job.settings.threads),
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
        """Kill what is left of the process, and return its exit status and output."""
        self.kill()
        output, _ = self._process.communicate()
        shutil.rmtree(self._folder, ignore_errors=True)
        return self._process.returncode, output.decode(errors="replace").strip()


def enter_training_process() -> TrainingJob:
    """Lower this process's priority, tie its life to the worker's, and return its job."""
    job = TrainingJob.model_validate_json(Path(JOB_FILE).read_bytes())
    os.nice(NICENESS)
    # Linux may share the cores out among sessions first, and this process has one of its own.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(NICENESS))
    processes.stop_with_parent(kill_group=True)
    return job


def _environment(inherited: Mapping[str, str], threads: int) -> dict[str, str]:
    kept = {name: value for name, value in inherited.items() if not name.upper().startswith(_FORGE_VARIABLES)}
    return kept | dict.fromkeys(_THREAD_VARIABLES, str(threads))
