"""From nothing to the first comment: a real browser, and the real `setup`, `serve` and `doctor`."""

import re
import subprocess
import time
from contextlib import contextmanager

import requests

from coralbot import processes
from coralbot.domain.sync import TenantStatus
from coralbot.sandbox.github.sandbox import GitHubSandbox
from coralbot.sandbox.playback import put_history
from coralbot.sandbox.sample import REPO, generate_history
from coralbot.webhooks.threaded import free_port
from tests.stage import AUTH_FILES, eventually

PATIENCE_SECONDS = 120


@contextmanager
def running(*arguments, **options):
    process = processes.start(arguments, **options)
    try:
        yield process
    finally:
        processes.stop([process])


def is_healthy(url):
    try:
        return requests.get(f"{url}/healthz", timeout=PATIENCE_SECONDS).ok
    except requests.ConnectionError:
        return False


def register_in_the_browser(page, github, bot_url):
    options = [f"--url={github.url}", "--org=example", f"--public-url={bot_url}", "--port=0", "--no-browser"]
    with running("setup", "github", *options, stderr=subprocess.PIPE, text=True) as setup:
        page.goto(next(found[0] for line in setup.stderr if (found := re.search(r"\S+/start/\S+", line))))
        assert f"{bot_url}/webhooks/github" in page.inner_text("main")
        page.get_by_role("button", name="Continue to GitHub").click()
        page.get_by_role("button", name="Create GitHub App for example").click()
        page.get_by_role("heading", name="coralbot is registered").wait_for()
        assert setup.wait(PATIENCE_SECONDS) == 0


def test_registering_and_installing_lead_to_the_first_comment(page, run):
    page.context.set_default_timeout(PATIENCE_SECONDS * 1000)
    port, history = free_port(), generate_history(count=60, end=int(time.time()))
    bot_url = f"http://127.0.0.1:{port}"
    with GitHubSandbox() as github:
        put_history(github, history)
        repo = github.state.repos[REPO.name]
        repo.owner.standing = TenantStatus.REMOVED
        register_in_the_browser(page, github, bot_url)
        with running("serve", f"--port={port}"):
            eventually(lambda: is_healthy(bot_url))
            with page.expect_popup() as opened:
                page.get_by_role("link", name="Install on repositories").click()
            opened.value.get_by_role("button", name="Install").click()
            opened.value.get_by_role("heading", name="Installed on example").wait_for()
            github.registration.send_webhooks()
            eventually(lambda: f'"changes": {len(history)}' in run("status", "--json").stdout)

            pull = github.open_pull(repo, 1000, "dev-19", "Cache tokens", "", AUTH_FILES)
            github.registration.send_webhooks()
            eventually(lambda: pull.comments)
            opened.value.goto(github.url_of(pull))
            comment = opened.value.get_by_role("article").inner_text()
            assert "The last delivery" in run("doctor").stdout

    assert "Suggested reviewers" in comment and "src/auth" in comment
    knowing = {x.login for each in history if set(each.files) & set(AUTH_FILES) for x in each.reviewers}
    assert re.search(r"dev-\d+", comment)[0] in knowing - {"dev-19"}
    commented = [x for x in repo.issues.values() if any(c.user is github.state.bot for c in x.comments)]
    assert commented == [pull] and len(pull.comments) == 1
