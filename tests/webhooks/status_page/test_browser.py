"""Chromium against gunicorn, behind a proxy that serves it under a sub-path."""

import os
import re
from contextlib import suppress

import flask
import requests

from coralbot.domain import ForgeKind
from coralbot.webhooks.threaded import ThreadedServer, free_port
from tests.bot.scenes import is_comment_post, named
from tests.stage import AUTH_FILES, eventually, only_on
from tests.webhooks.status_page.client import MARKUP, PAGES, TOKEN, admit_candidate

pytestmark = only_on(ForgeKind.GITHUB)

PHONE = {"width": 320, "height": 640}


def proxy_to(origin):
    """It strips its prefix, and tells the server nothing of it."""
    app = flask.Flask(__name__)

    @app.route("/tools/bot/<path:path>", methods=["GET", "POST"])
    def forward(path):
        asked = flask.request
        headers = {name: value for name, value in asked.headers if name != "Host"}
        url = f"{origin}/{path}?{asked.query_string.decode()}"
        reply = requests.request(
            asked.method, url, data=asked.get_data(), headers=headers, allow_redirects=False, timeout=60
        )
        del reply.headers["Connection"]
        return reply.content, reply.status_code, dict(reply.headers)

    return ThreadedServer(app)


def is_up(origin):
    with suppress(requests.ConnectionError):
        return requests.get(f"{origin}/status/", timeout=60).status_code == 401


def fill(stage):
    stage.load_history()
    admit_candidate(stage)
    pull = stage.forge.open_pull(stage.repo, 1000, "dev-2", f"{MARKUP} {'x' * 90}", "", AUTH_FILES)
    stage.settle()
    stage.tamper = lambda reply: is_comment_post() and ({"message": MARKUP}, 422)
    stage.open_pull(1001)
    stage.settle()
    return pull


def sign_in(page, token):
    page.get_by_label("Operator token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def check_on_a_phone(page):
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url
    assert page.locator("main img").count() == 0 and page.locator("h1").count() == 1


def test_an_operator_signs_in_and_reads_every_page(stage, browser):
    pull, port, log = fill(stage), free_port(), stage.folder / "log"
    origin, fetched, complaints = f"http://127.0.0.1:{port}", [], []
    environment = {**os.environ, "CORALBOT_OPERATIONS__TOKEN": TOKEN, "PYTHONPROFILEIMPORTTIME": "1"}
    with (
        log.open("w") as stderr,
        stage.running("web", f"--port={port}", stderr=stderr, env=environment),
        proxy_to(origin) as proxy,
        browser.new_context(java_script_enabled=False) as context,
    ):
        eventually(lambda: is_up(origin))
        context.set_default_timeout(120_000)
        base, page = f"{proxy.url}/tools/bot/status", context.new_page()
        page.on("request", lambda request: fetched.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(base)
        page.goto(f"{base}/suggestions?show=comments")
        sign_in(page, "a guess")
        assert "not the operator token" in page.get_by_role("alert").inner_text()
        sign_in(page, TOKEN)
        page.wait_for_url(f"{base}/suggestions?show=comments")
        assert [cookie["path"] for cookie in context.cookies()] == ["/tools/bot/status"]

        page.get_by_role("link", name=MARKUP).click()
        assert page.locator("h1").inner_text().startswith(MARKUP)
        assert page.get_by_role("rowheader").first.inner_text() == named(stage, pull)[0]
        check_on_a_phone(page)
        for name in PAGES:
            page.get_by_role("link", name=name.capitalize() or "Overview", exact=True).click()
            page.wait_for_url(f"{base}/{name}")
            check_on_a_phone(page)
            assert name != "queue" or MARKUP in page.locator("table").inner_text()
            assert name != "models" or page.get_by_role("img", name="MRR by model").is_visible()

        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("Operator token").wait_for()

    assert all(url.startswith(base) and TOKEN not in url for url in fetched)
    assert [text for text in complaints if "401" not in text] == []
    imported = set(re.findall(r"\| +(\w+)", log.read_text()))
    assert "jinja2" in imported and not imported & {"matplotlib", "onnxruntime", "torch"}
    assert TOKEN not in log.read_text()
