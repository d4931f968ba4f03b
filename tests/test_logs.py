import io
import json
import logging
import os

import pytest
from flask import request

from coralbot.config import LocalSettings
from coralbot.domain import ForgeKind
from coralbot.logs import handler_for
from coralbot.processes import relayed_output
from tests.stage import eventually, only_on

FORGED = 'x\n{"event": "forged"}\r\x1b[2J\u2028\x852027-01-01T00:00:00Z [info] forged'


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def log_to(caplog, clean_settings):
    caplog.set_level(logging.INFO)
    root, handlers = logging.getLogger(), []

    def log_to(stream, settings=None):
        handlers.append(handler_for(settings or LocalSettings(), stream))
        root.addHandler(handlers[-1])
        return stream

    yield log_to
    for handler in handlers:
        root.removeHandler(handler)


def test_every_line_of_a_job_carries_its_delivery_and_no_later_line_does(stage, log_to, monkeypatch):
    def fail(*arguments):
        raise ValueError(FORGED)

    monkeypatch.setattr("coralbot.models.labels.labeller.Labeller.forecast", fail)
    stage.load_history()
    stage.open_pull()
    stage.forge.deliver(stage.webhook_url)
    (job,), stream = stage.jobs.pending(), log_to(io.StringIO())
    stage.worker.run_next()
    logging.info("Afterwards")

    *of_job, later = map(json.loads, stream.getvalue().splitlines())
    assert {(each["delivery"], each["subject"]) for each in of_job} == {(job.delivery, "example/shop#1000")}
    assert FORGED in of_job[0]["exception"] and len(of_job) > 1 and "delivery" not in later


def test_on_a_terminal_it_is_text_in_which_nothing_can_forge_a_line(log_to):
    stream = log_to(Terminal())
    logging.error("About %s", FORGED, exc_info=ValueError(FORGED))
    first, *traceback = stream.getvalue().splitlines()
    assert "[error] About x\\n" in first and "\x1b" not in stream.getvalue()
    assert traceback and all(line.startswith("    | ") for line in traceback)


def test_the_setting_overrides_the_terminal(log_to):
    as_json = log_to(Terminal(), LocalSettings(operations={"log_format": "json"}))
    as_text = log_to(io.StringIO(), LocalSettings(operations={"log_format": "text"}))
    logging.info("Hello")
    assert json.loads(as_json.getvalue())["event"] == "Hello" and "[info] Hello" in as_text.getvalue()


def test_credentials_that_a_forge_echoes_reach_neither_the_log_nor_status(stage, log_to):
    stream, echoed = log_to(io.StringIO(), stage.settings), [stage.forge.webhook_secret]

    def echo(reply):
        echoed.append((request.headers.get("PRIVATE-TOKEN") or request.headers["Authorization"]).split()[-1])
        return {"message": f"Refusing {echoed[0]} and {echoed[-1]}"}, 500

    stage.tamper = echo
    stage.open_pull()
    stage.settle()
    for shown in (stream.getvalue(), stage.status()):
        assert "Refusing [hidden] and [hidden]" in shown and not any(each in shown for each in echoed)


@only_on(ForgeKind.GITHUB)
def test_the_apps_key_and_its_signed_tokens_are_hidden_in_a_traceback(stage, log_to):
    stream, key = log_to(io.StringIO()), stage.settings.github.private_key_file.read_text()
    logging.error("Failed", exc_info=ValueError(f"{key} eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiIxIn0.c2lnbmVk"))
    assert key.splitlines()[1] not in stream.getvalue() and "eyJ" not in stream.getvalue()


def test_what_a_child_prints_becomes_records(log_to):
    stream = log_to(io.StringIO())
    with relayed_output(logging.getLogger("child").info) as descriptor:
        os.write(descriptor, b"Step 1\n\xff\n")
    eventually(lambda: stream.getvalue().count("\n") == 2)
    assert [json.loads(line)["event"] for line in stream.getvalue().splitlines()] == ["Step 1", "\ufffd"]
