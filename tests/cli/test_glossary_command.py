import gzip
import json
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from flask import Flask, redirect, request

from coralbot.cli import main
from coralbot.importers.glossary import read_glossary
from coralbot.webhooks.threaded import ThreadedServer

PAGES = {
    "Java": ("standard", "An island."),
    "Java_(programming_language)": ("standard", "A language."),
    "C_Sharp_(programming_language)": ("standard", "Another\nlanguage."),
    "Unit_testing": ("standard", "Testing in the small."),
    "CI/CD": ("standard", "Building and shipping."),
    "Mercury": ("disambiguation", "Mercury may refer to:"),
    "Stub": ("no-extract", ""),
}
OWN_LINE = '{"term": "Ours", "definition": "Written here.", "note": "keep"}'


@pytest.fixture(scope="module")
def wiki():
    app = Flask(__name__)
    app.agents, finished = [], threading.Event()

    @app.get("/page/summary/<path:title>")
    def summary(title):
        app.agents.append(request.user_agent.string)
        if title == "Slow":
            finished.wait(5)
        if title == "Busy" and len(app.agents) == 1:
            return "", 429, {"Retry-After": "0"}
        if title in ("Busy", "Moved"):
            return redirect("/page/summary/Unit_testing")
        if title not in PAGES:
            return {"Broken": ("", 500), "Portal": ("<html>", 200)}.get(title, ("", 404))
        kind, extract = PAGES[title]
        urls = {"desktop": {"page": f"https://wiki.example/{title}"}}
        return {"type": kind, "title": title.replace("_", " "), "extract": extract, "content_urls": urls}

    with ThreadedServer(app) as server:
        yield server
        finished.set()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "terms.jsonl"


@pytest.fixture
def fetch(wiki, out):
    wiki.app.agents.clear()

    def run(*arguments, out=out):
        options = ["--out", str(out), "--base-url", wiki.url]
        return CliRunner().invoke(main, ["glossary", "fetch", *map(str, arguments), *options])

    return run


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_tag_gets_its_software_page_with_credit(fetch, out, wiki):
    result = fetch("java", "c#", "unit-testing", "ci=CI/CD", "moved", "--contact", "ops@example.com")
    assert result.stdout == f"{out}: 5 added, 0 already there, 0 skipped.\n"
    assert "java: Java (programming language)" in result.stderr
    assert [(term.name, term.definition) for term in read_glossary(out)] == [
        ("java", "A language."),
        ("c#", "Another language."),
        ("unit-testing", "Testing in the small."),
        ("ci", "Building and shipping."),
        ("moved", "Testing in the small."),
    ]
    assert (rows(out)[3]["source"], rows(out)[3]["licence"]) == ("https://wiki.example/CI/CD", "CC-BY-SA-4.0")
    assert all(agent.startswith("coralbot/") and "ops@example.com" in agent for agent in wiki.app.agents)


def test_skipped_tags_are_named(fetch, out):
    assert json.loads(fetch("mercury", "absent", "stub", "--json").stdout)["skipped"] == {
        "mercury": "Mercury is a disambiguation page",
        "absent": "no such page",
        "stub": "Stub has no summary",
    }
    assert "Skipped absent: no such page." in fetch("absent").stdout
    assert not out.exists()


def test_a_file_keeps_its_lines_and_mode_and_is_not_asked_about_again(fetch, out, wiki, tmp_path):
    out.write_text(OWN_LINE)
    out.chmod(0o640)
    tags = tmp_path / "tags.txt"
    tags.write_text("\ufeffours\r\n\r\n JAVA \r\njava\r\n")
    assert "1 added, 1 already there" in fetch("--tags-from", tags).stdout
    assert out.read_text().startswith(OWN_LINE + "\n")
    assert (len(rows(out)), out.stat().st_mode & 0o777, len(wiki.app.agents)) == (2, 0o640, 1)


def test_a_gzipped_file_stays_gzipped(fetch, tmp_path):
    out = tmp_path / "terms.jsonl.gz"
    out.write_bytes(gzip.compress(OWN_LINE.encode()))
    fetch("java", out=out)
    assert [term.name for term in read_glossary(out)] == ["Ours", "java"]


def test_a_busy_server_is_asked_again(fetch):
    assert "1 added" in fetch("busy=Busy").stdout


@pytest.mark.parametrize(
    ("tag", "cause"), [("broken", "answered 500"), ("portal", "Check --base-url"), ("slow", "no answer in")]
)
def test_a_failure_keeps_what_came_before(fetch, out, tag, cause):
    fetch("java")
    result = fetch(tag, "--timeout", 0.3) if tag == "slow" else fetch("c#", tag, "unit-testing")
    assert result.exit_code == 1
    assert cause in result.stderr
    assert [row["term"] for row in rows(out)] == (["java"] if tag == "slow" else ["java", "c#"])


def test_a_failed_write_leaves_the_file_as_it_was(fetch, out, monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    out.write_text(OWN_LINE)
    monkeypatch.setattr(Path, "replace", refuse)
    assert "No space left" in fetch("java").stderr
    assert (out.read_text(), list(out.parent.iterdir())) == (OWN_LINE, [out])


def test_faults_are_found_before_anything_is_fetched(fetch, out, wiki):
    out.write_text("notes\n")
    assert "terms.jsonl, line 1" in fetch("java").stderr
    assert "There is no folder" in fetch("java", out=out.parent / "absent" / "terms.jsonl").stderr
    assert "at least one tag" in fetch().stderr
    assert (out.read_text(), wiki.app.agents) == ("notes\n", [])


def test_tag_wikis_are_extracted_once_with_credit(out, tmp_path):
    dump = tmp_path / "site.example"
    dump.mkdir()
    (dump / "Posts.xml").write_text('<posts><row Id="7" PostTypeId="4" Body="A language."/></posts>')
    (dump / "Tags.xml").write_text('<tags><row TagName="c#" ExcerptPostId="7"/></tags>')
    command = ["glossary", "extract", str(dump), "--out", str(out)]
    assert "1 added, 0 already there" in CliRunner().invoke(main, command).stdout
    assert "0 added, 1 already there" in CliRunner().invoke(main, command).stdout
    source = "https://site.example/tags/c%23/info"
    assert rows(out) == [
        {"term": "c#", "definition": "A language.", "aliases": [], "source": source, "licence": "CC-BY-SA"}
    ]
