"""`coralbot demo --stay`, and every page of its status site in Chromium."""

import gzip
import json
import re
import signal
import time
from pathlib import Path

import requests

from coralbot.domain import DAY, ForgeKind
from coralbot.sandbox.demo_month import live_demo
from coralbot.sandbox.sample import generate_busy_history
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.state import BotState
from tests.sandbox.test_demo import start_demo
from tests.webhooks.status_page.test_browser import sign_in

A_MONDAY = 1_700_438_400
REAL_CHANGES = 40


def read_every_page(page, url, token):
    """Return each page's text by its name, having checked that it fits a desktop and a phone."""
    page.context.set_default_timeout(120_000)
    page.goto(url)
    sign_in(page, token)
    page.get_by_role("heading", name="Overview").wait_for()
    links = page.locator("header nav a").evaluate_all("all => all.map(a => [a.textContent, a.href])")
    pulls = page.locator("a.title").evaluate_all("all => all.map(a => [a.href, a.href])")
    texts = {}
    for name, address in [*links, *pulls]:
        assert page.goto(address).status == 200
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        texts[name] = page.inner_text("main")
    assert pulls and all("Who reviewed it" in texts[name] for name, _ in pulls)
    return texts


def test_a_generated_month_fills_the_site(clean_settings, page, monkeypatch):
    monkeypatch.setattr("coralbot.sandbox.demo.has_train_extra", lambda: False)
    history, said = generate_busy_history(A_MONDAY, days=50, per_weekday=1), []
    with live_demo(history, A_MONDAY, ForgeKind.GITLAB, None, said.append, is_generated=True) as live:
        texts = read_every_page(page, live.status_url, live.token)
        data = DataFolder(live.data)
        state, (tenant,) = BotState.inspect(data), data.tenant_names()
        assignments = state.assignments.of_tenant(tenant)
        assert len(assignments) == live.pulls and {each.is_held_out for each in assignments} == {True, False}
        assert {"reminder", "replaced"} <= {each.kind for each in state.follow_ups.of_tenant(tenant)}
        assert assignments[0].at < time.time() - 25 * DAY
    assert "no job is delayed or has failed" in texts["Overview"]
    assert "Commented" in texts["Suggestions"] and "Held out" in texts["Suggestions"]
    assert len(said) < 10 and not live.data.exists()


def test_it_stays_on_a_real_history_until_it_is_stopped(clean_settings, tmp_path, page, shared):
    with gzip.open(shared / "data/detailed/bitcoin.jsonl.gz", "rt", encoding="utf-8") as file:
        lines = file.readlines()[-REAL_CHANGES:]
    Path("history.jsonl").write_text("".join(lines), "utf-8")
    with start_demo(tmp_path, "--stay", "--no-labels", "--history=history.jsonl") as demo:
        try:
            said = "".join(iter(lambda: re.sub("^Ctrl-C.*\n", "", demo.stdout.readline().decode()), ""))
            url, token = re.search(r"Status page: +(\S+)\nSign in with: +(\S+)", said).groups()
            assert requests.get(url.replace("status/", "healthz"), timeout=60).ok
            texts = read_every_page(page, url, token)
        finally:
            demo.send_signal(signal.SIGTERM)
            _, log = demo.communicate(timeout=120)
    assert any(json.loads(line)["title"] in texts["Suggestions"] for line in lines)
    assert demo.returncode == 0 and len(log.splitlines()) < 12 and not list(tmp_path.glob("tmp/coralbot-*"))
