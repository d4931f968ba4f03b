"""The quickstart's practice installation, with the example sandbox and the page's own settings."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from coralbot.webhooks.threaded import free_port
from tests.setup.test_first_comment import is_healthy, running
from tests.stage import eventually

ROOT = Path(__file__).parents[2]


def test_only_the_pilot_gets_comments_and_explain_says_why(run):
    port, output = free_port(), Path("sandbox.log")
    bot_url = f"http://127.0.0.1:{port}"
    command = [sys.executable, ROOT / "examples/sandbox.py", "gitlab", f"--bot-url={bot_url}"]
    with output.open("w") as log, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log) as sandbox:
        setup = eventually(lambda: re.search(r"coralbot (setup .*)\n", output.read_text()))[1]
        assert run(*shlex.split(setup)).exit_code == 0
        pilot = re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/quickstart.md").read_text("utf-8"))[1]
        with Path("coralbot.yaml").open("a") as settings:
            settings.write(pilot)

        with running("serve", f"--port={port}"):
            eventually(lambda: is_healthy(bot_url))
            sandbox.stdin.write(b"open example/shop\n" + b"open example/pilot\n" * 4)
            sandbox.stdin.flush()
            eventually(lambda: "Requested a review from" in output.read_text())
            shop, *pilots = re.findall(r"Opened (\S+)", output.read_text())
            eventually(lambda: "shadow mode: nothing was written" in run("explain", shop).stdout)
            eventually(lambda: any("held out: nothing" in run("explain", url).stdout for url in pilots))

    assert f"commented on {shop}" not in output.read_text()
