import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from coralbot.cli import main
from coralbot.config import SETTINGS_FILE, Settings
from coralbot.config.errors import descriptions, section_in, walk
from tests.manual import DOCS, PAGES, code_blocks, code_spans, page_name

OWN_FILE = Path(".github/coralbot.yml")
EXAMPLES = {
    f"{page.name} {number}": example
    for page in PAGES
    for number, example in enumerate(code_blocks(page, "yaml"), 1)
}
# Such as `mode: shadow` or `reviewers.count`, but not a file or host such as `labels.npz` or `github.com`.
SETTING_IN_PROSE = re.compile(
    rf"((?:{'|'.join(Settings.model_fields)})(?:\.(?!(?:com|db|example|json|md|npz|py)\b)\w+)*)(?:: (.+))?"
)


def run(*arguments):
    return CliRunner().invoke(main, ["settings", *map(str, arguments)], catch_exceptions=False)


def verdicts(text, file):
    """Whether the committed schema accepts the text, and whether the code does."""
    schema = DOCS / ("repository.schema.json" if file == OWN_FILE else "coralbot.schema.json")
    write(file, text)
    by_schema = Draft202012Validator(json.loads(schema.read_text("utf-8"))).is_valid(yaml.safe_load(text))
    return by_schema, run("check", file).exit_code == 0


def write(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text, "utf-8")


def test_check_lists_every_fault_with_its_line():
    write(OWN_FILE, "mode: loud\nreviewers:\n  cuont: 2\n")
    result = run("check")
    assert result.exit_code == 1
    assert re.search(
        r"Fix .github/coralbot.yml:\n  Line 1: mode.*\n  Line 3: .*Did you mean count", result.stderr
    )


def test_check_says_what_the_instance_overrules_and_needs_no_key_for_it():
    write(SETTINGS_FILE, "mode: shadow\ngithub: {private_key_file: absent.pem}")
    write(Path("draft.yml"), "mode: request\nreviewers: {count: 1}")
    assert "overrule mode." in run("check", "--repository", "draft.yml").stdout
    [file] = json.loads(run("check", "--repository", "--json", "draft.yml").stdout)["files"]
    assert (file["policy"]["mode"], file["policy"]["reviewers"]["count"]) == ("shadow", 1)


def test_check_names_the_forges_and_prints_no_secret():
    assert "Forges: none" in run("check").stdout
    write(SETTINGS_FILE, "github: {app_id: 1, private_key_file: app.pem, webhook_secret: hunter2hunter2}")
    assert "coralbot.yaml is valid. Mode: comment. Forges: github." in run("check").stdout
    assert "hunter2" not in run("check", "--json").stdout


def test_the_generated_docs_are_current(tmp_path):
    fresh = shutil.copytree(DOCS, tmp_path / "docs", ignore=shutil.ignore_patterns("images"))
    assert "cli.md" in run("reference", "--update", fresh).stderr
    stale = [path.name for path in fresh.iterdir() if path.read_bytes() != (DOCS / path.name).read_bytes()]
    assert not stale, "run: coralbot settings reference --update docs"
    assert (DOCS / "settings.md").read_text("utf-8").endswith(run("reference").stdout)
    assert run("schema", "--repository").stdout == (DOCS / "repository.schema.json").read_text("utf-8")


def test_every_setting_is_described():
    models = {
        Settings,
        *filter(None, (section_in(field.annotation) for _, field in walk(Settings))),
    }
    assert not [name for model in models for name, text in descriptions(model).items() if not text]


@pytest.mark.parametrize("file", [SETTINGS_FILE, OWN_FILE], ids=["instance", "repository"])
@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("", True),
        ("reviewers:", True),
        ("mode: Shadow", True),
        ("labels: {in_depth_label: off}", True),
        ("reviewers: {count: 10, pings: yes, pools: [{members: ['@a/b']}]}", True),
        ("mode: loud", False),
        ("colour: red", False),
        ("reviewers: {count: 0}", False),
        ("reviewers: {cuont: 1}", False),
        ("reviewers: {pools: [{paths: [a]}]}", False),
        ("reviewers: {pools: [{members: []}]}", False),
        ("ignore: {paths: docs/}", False),
        ("ignore: {authors: ['']}", False),
        ("labels: {tag_threshold: 80}", False),
    ],
)
def test_the_schemas_accept_and_refuse_what_the_code_does(text, is_valid, file):
    assert verdicts(text, file) == (is_valid, is_valid)


@pytest.mark.parametrize(
    "text", ["labels: {topic_labels: [a]}", "training: {threads: 2}", "repositories: {a/*: {mode: request}}"]
)
def test_only_the_instances_schema_has_the_operators_settings(text):
    assert (verdicts(text, SETTINGS_FILE), verdicts(text, OWN_FILE)) == ((True, True), (False, False))


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=list(EXAMPLES))
def test_every_example_in_the_docs_is_valid(example, key_file):
    is_repositorys = re.match(r"\s*# \.git(hub|lab)/", example)
    example = re.sub(
        r"(?m)^ *ca_file:.*\n", "", re.sub(r"(?<=private_key_file: )\S+", str(key_file), example)
    )
    assert verdicts(example, OWN_FILE if is_repositorys else SETTINGS_FILE) == (True, True)


@pytest.mark.parametrize("page", [*PAGES, DOCS.parent / "CHANGELOG.md"], ids=page_name)
def test_every_setting_and_variable_that_the_docs_name_exists(page):
    paths = [path for path, _ in walk(Settings)]
    named = {found[1] for span in code_spans(page) if (found := SETTING_IN_PROSE.fullmatch(span))}
    assert named - {".".join(path) for path in paths} == set()
    variables = {f"CORALBOT_{'__'.join(path).upper()}" for path in paths}
    variables |= {"CORALBOT_DATA", "CORALBOT_BACKFILL_TOKEN"}
    assert set(re.findall(r"\bCORALBOT_[A-Z_]*[A-Z]\b", page.read_text("utf-8"))) - variables == set()


@pytest.mark.parametrize("page", [*PAGES, DOCS.parent / "CHANGELOG.md"], ids=page_name)
def test_every_value_that_the_docs_give_in_prose_is_valid(page):
    for span in code_spans(page):
        found = SETTING_IN_PROSE.fullmatch(span)
        # A forge's section is invalid without its credentials.
        if found and found[2] and not span.startswith(("github", "gitlab")):
            text = found[2]
            for name in reversed(found[1].split(".")):
                text = f"{{{name}: {text}}}"
            write(SETTINGS_FILE, text)
            assert run("check").exit_code == 0, span
