"""Builds the wheel, installs it without torch, and runs one webhook to a comment and labels on each forge.

It installs packages, so pytest does not collect it. Run `.venv/bin/python -m tests.packaging.check_wheel`.
"""

import os
import subprocess
import sys
import tempfile
import time
import venv
import zipfile
from pathlib import Path

import requests

from coralbot.config import ENV_PREFIX
from coralbot.domain import ForgeKind
from coralbot.sandbox.demo import sandbox_for
from coralbot.sandbox.sample import REPO, generate_history
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.webhooks.threaded import LOOPBACK, free_port
from tests.stage import AUTH_FILES, PEOPLE, eventually
from tests.tiny_encoder import write_tiny_encoder

CHECKOUT = Path(__file__).parents[2]
DEVELOPMENT = Path(sys.executable).parent


def run(*command, **options):
    return subprocess.run([str(part) for part in command], check=True, **options)


def build_wheel(folder):
    run(DEVELOPMENT / "pip", "wheel", "-qq", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    (wheel,) = folder.glob("coralbot-*.whl")
    return wheel


def check_contents(wheel):
    """Templates, styles, schemas and weights are files of the package like any other."""
    files = (path for path in (CHECKOUT / "coralbot").rglob("*") if path.is_file())
    expected = {path.relative_to(CHECKOUT).as_posix() for path in files if "__pycache__" not in path.parts}
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    held = {name for name in names if ".dist-info/" not in name}
    odd = held ^ (expected | {"coralbot/app.yaml"})
    assert not odd, f"missing or stray in the wheel: {odd}"
    assert any(name.endswith("/LICENSE") for name in names), "the wheel has no licence"


def install(wheel, folder):
    venv.create(folder)
    python = folder / "bin" / "python"
    options = ["-qq", "--no-compile", "--constraint", CHECKOUT / "constraints.txt"]
    run(DEVELOPMENT / "pip", "--python", python, "install", *options, wheel)
    found = run(python, "-c", "import coralbot; print(coralbot.__file__)", capture_output=True, text=True)
    assert Path(found.stdout.strip()).is_relative_to(folder), f"coralbot came from {found.stdout}"
    run(python, "-c", "import importlib.util; assert not importlib.util.find_spec('torch')")
    return folder / "bin" / "coralbot"


def check_webhook(coralbot, kind, encoder, folder):
    data, history = DataFolder(folder / "data"), generate_history(end=int(time.time()))
    with sandbox_for(kind) as forge:
        repo = forge.add_repo(REPO.name, PEOPLE)
        for name in sorted({label.name for change in history for label in change.labels}):
            forge.create_label(repo, name)
        data.tenant(forge.tenant_of(repo)).graph.put_changes(history)
        training = ["train-labels", f"--encoder={encoder}", "--epochs=1", f"--data={data.root}"]
        check_asks_for_the_extra(coralbot, training)
        run(DEVELOPMENT / "coralbot", *training)

        port, jobs = free_port(), Queue.open(data).jobs
        command = [coralbot, "serve", f"--port={port}", f"--data={data.root}"]
        with subprocess.Popen(command, env=os.environ | forge.environment(folder)) as server:
            try:
                eventually(lambda: is_healthy(server, port))
                pull = forge.open_pull(repo, 10_000, "dev-2", "Refresh the session token", "", AUTH_FILES)
                assert forge.deliver(f"http://{LOOPBACK}:{port}/webhooks/{kind}")[0] == 202
                eventually(lambda: jobs.counts().pending == 0)
            finally:
                server.terminate()
    assert server.returncode == 0, f"serve ended with {server.returncode}"
    (comment,) = pull.comments
    assert "dev-" in comment.body, comment.body
    labels = [label.name for label in pull.labels]
    assert "area/auth" in labels, labels
    print(f"{kind}: commented, and applied {', '.join(labels)}.")


def check_asks_for_the_extra(coralbot, arguments):
    result = subprocess.run([coralbot, *arguments], capture_output=True, text=True)
    assert result.returncode == 1 and "[train]" in result.stderr, result.stderr
    assert "Traceback" not in result.stderr, result.stderr


def is_healthy(server, port):
    assert server.poll() is None, "serve stopped"
    try:
        return requests.get(f"http://{LOOPBACK}:{port}/healthz", timeout=30).ok
    except requests.ConnectionError:
        return False


def main():
    for name in [name for name in os.environ if name.upper().startswith((ENV_PREFIX, "PYTHONPATH"))]:
        del os.environ[name]
    os.environ["no_proxy"] = f"{LOOPBACK},{os.environ.get('no_proxy', '')}"
    with tempfile.TemporaryDirectory(prefix="coralbot-wheel-") as name:
        folder = Path(name).resolve()
        os.chdir(folder)
        wheel = build_wheel(folder)
        check_contents(wheel)
        coralbot = install(wheel, folder / "venv")
        encoder = write_tiny_encoder(folder / "encoder")
        for kind in ForgeKind:
            (folder / kind).mkdir()
            check_webhook(coralbot, kind, encoder, folder / kind)


if __name__ == "__main__":
    main()
