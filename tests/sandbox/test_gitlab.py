"""The GitLab sandbox sets GitLab's traps, and it and the bot keep to GitLab's own OpenAPI description."""

import gzip
import re
from dataclasses import replace

import pytest
import requests
import yaml
from jsonschema import Draft4Validator

from coralbot.domain import ForgeKind, Note, Person, Repo
from coralbot.domain.labels import Term
from coralbot.forges.gitlab.admin import Admin
from coralbot.forges.gitlab.server import checked_access
from coralbot.forges.hosts import connect
from coralbot.sandbox.gitlab.sandbox import GitLabSandbox
from coralbot.webhooks.threaded import LOOPBACK

on_gitlab = pytest.mark.parametrize("stage", [ForgeKind.GITLAB], indirect=True)

# The description has no paths for these.
UNDESCRIBED = {
    *(
        "get_own_user",
        "list_labels",
        "create_label",
        "list_issues",
    ),
    *("list_notes", "create_note", "edit_note", "list_label_events", "graphql", "list_epics"),
}
# GitLab's documentation has these, and its description does not.
UNLISTED_PARAMETERS = {"pagination"}
# The list of projects is described in the short form that it has for anonymous callers.
UNLISTED_FIELDS = {
    "archived",
    "visibility",
    "permissions",
    "merge_requests_access_level",
    "issues_access_level",
}
# The description has arrays, and GitLab's documentation gives text.
COMMA_SEPARATED = ("add_labels", "remove_labels")
UNTYPED = (None, "string", "symbol")


@pytest.fixture
def gitlab(clean_settings):
    with GitLabSandbox() as gitlab:
        gitlab.repo = gitlab.add_repo("example/shop", ["dev-1", "dev-2", "dev-3"])
        gitlab.pull = gitlab.open_pull(gitlab.repo, 1, "dev-1", "Tidy", "", ["a.py"])
        yield gitlab


def call(gitlab, method, path, token=None, project="example%2Fshop", **body):
    url = f"{gitlab.url}{gitlab.api_path}/projects/{project}{path}"
    headers = {"PRIVATE-TOKEN": token or gitlab.bot_token}
    return requests.request(method, url, json=body or None, headers=headers, timeout=10)


def test_a_line_that_starts_with_a_quick_action_runs_and_is_not_stored(gitlab):
    text = "See\r\n/CLOSE\n/suggest-reviewers\n```\n/merge\n```\n> /approve\n/label ~bug\n  \n"
    note = call(gitlab, "POST", "/merge_requests/1/notes", body=text).json()
    assert note["body"] == "See\n/suggest-reviewers\n```\n/merge\n```\n> /approve"
    call(gitlab, "PUT", f"/merge_requests/1/notes/{note['id']}", body="/merge")
    assert (gitlab.quick_actions, gitlab.pull.comments) == (["/CLOSE", "/label ~bug", "/merge"], [])


def test_reviewer_ids_replace_the_set_and_drop_strangers_in_silence(gitlab):
    gitlab.request_review(gitlab.pull, "dev-1", "dev-2")
    ids = [gitlab.state.user(login).id for login in ("dev-3", "stranger")]
    reply = call(gitlab, "PUT", "/merge_requests/1", reviewer_ids=ids).json()
    assert [user["username"] for user in reply["reviewers"]] == ["dev-3"]


def test_a_former_path_can_be_read_but_not_written(gitlab):
    gitlab.move_repo(gitlab.repo, "example/store")
    assert call(gitlab, "GET", "").json()["path_with_namespace"] == "example/store"
    assert call(gitlab, "POST", "/merge_requests/1/notes", body="Hello").status_code == 405


def test_tokens_are_checked(gitlab):
    assert call(gitlab, "GET", "", token="wrong").status_code == 401
    assert call(gitlab, "GET", "", token=gitlab.token).status_code == 200
    assert (
        call(gitlab, "POST", "/merge_requests/1/notes", token=gitlab.token, body="Hello").status_code == 403
    )


def test_files_come_twenty_to_a_page_and_stop_at_a_thousand(gitlab):
    gitlab.push(gitlab.pull, map(str, range(1_400)))
    diffs = call(gitlab, "GET", "/merge_requests/1/diffs")
    assert (len(diffs.json()), diffs.headers["X-Total"]) == (20, "1000") and "page=2" in diffs.links["next"][
        "url"
    ]
    assert call(gitlab, "GET", "/merge_requests/1").json()["changes_count"] == "1000+"


class Description:
    """It marks nothing as nullable or required, and gives most lists as one item, so those go unchecked."""

    def __init__(self, path):
        with gzip.open(path) as file:
            self._document = yaml.load(file, getattr(yaml, "CSafeLoader", yaml.SafeLoader))

    def operation(self, seen):
        for template, operations in self._document["paths"].items():
            literal = re.sub(r"[()*]", r"\\\g<0>", template)
            pattern = re.sub(r"\{\w+\}", "[^/]+", re.sub(r"\{\w+_i?id\}", "[0-9]+", literal))
            pattern = pattern.replace("/users/[^/]+", "/users/[0-9]+")
            if re.fullmatch(pattern, f"/api/v4{seen.path}") and seen.method.lower() in operations:
                return operations[seen.method.lower()]
        return None

    def faults(self, seen):
        if (operation := self.operation(seen)) is None:
            return [f"no {seen.method} {seen.path}"]
        known = {each["name"]: each for each in operation.get("parameters", [])}
        found = [f"no parameter {name}" for name in seen.query.keys() - known.keys() - UNLISTED_PARAMETERS]
        found += [
            f"no {name}={value}"
            for name, value in seen.query.items()
            if value not in map(str, known.get(name, {}).get("enum", [value]))
        ]
        if seen.body:
            found += self._misfits(next(x["schema"] for x in known.values() if x["in"] == "body"), seen.body)
        if seen.status < 300 and seen.reply is not None:
            for item in seen.reply if isinstance(seen.reply, list) else [seen.reply]:
                schema = operation["responses"][str(seen.status)]["schema"]
                found += self._misfits(schema.get("items", schema), item)
        return found

    def _misfits(self, schema, value):
        fields = self._document["definitions"][schema["$ref"].rpartition("/")[2]]["properties"]
        found = [f"no field {name}" for name in value if name not in fields and name not in UNLISTED_FIELDS]
        for name in value.keys() & fields.keys():
            field = fields[name]
            if "$ref" in field and value[name]:
                for item in value[name] if isinstance(value[name], list) else [value[name]]:
                    found += self._misfits(field, item)
            # "string" is also what it says wherever GitLab's source declares no type.
            elif value[name] is not None and field.get("type") not in UNTYPED and name not in COMMA_SEPARATED:
                errors = Draft4Validator({"type": field["type"]}).iter_errors(value[name])
                found += [f"{name}: {error.message}" for error in errors]
        return found


@pytest.fixture(scope="module")
def description(shared):
    return Description(shared / "forges/gitlab/openapi/openapi_v2.yaml.gz")


def call_everything(stage):
    site, host = stage.forge, connect(stage.settings)[ForgeKind.GITLAB]
    forge, two = host.forge(stage.tenant), Person("dev-2", "", site.state.user("dev-2").id)
    site.add_repo("example/web/front/app", [])
    site.version, stage.repo.is_private, stage.repo.code_owner_branches = (16, 11), False, {"main"}
    site.add_team(stage.repo.owner, "auth", ["dev-2"])
    site.commit(stage.repo, "CODEOWNERS", "* @example/auth")
    site.open_issue(stage.repo, 1, "dev-3", "Slow", "")
    for number in range(1, 13):
        opened = stage.open_pull(number, "dev-1", body="Fixes #1")
    stage.seconds_ahead += 600
    site.review(opened, "dev-3")
    repo = forge.repository(forge.repositories()[0].repo).repo
    forge.history(repo, forge.history(repo, None).cursor)
    forge.updated_since(repo, 0)
    forge.read_file(repo, [site.settings_path, "CODEOWNERS"])
    forge.accounts(repo, [two])
    forge.accounts(repo, [Person("stranger", "", site.state.user("stranger").id)])
    for owner in ("@dev-2", "@example/auth", "@@developer", "dev-2@example.com"):
        forge.members(repo, owner)
    pull = forge.pull_request(repo, 12)
    note = forge.post_comment(pull, "First")
    forge.edit_comment(pull, note, "Second")
    forge.react(pull, Note(note, "", is_ours=True), True)
    assert forge.has_reacted(pull, Note(note, "", is_ours=True))
    forge.accounts(repo, [Person(site.state.user("stranger").login)])
    forge.requires_code_owners(pull)
    forge.request_reviewers(pull, [two])
    forge.create_label(repo, Term("bug", ""))
    forge.add_labels(pull, [term.name for term in forge.repo_labels(repo).values()])
    forge.remove_label(pull, "bug")
    forge.work_items("example/shop#99")
    site.version = (19, 2)
    manage_hooks(stage)
    site.suspend(stage.repo.owner)
    forge.standing()


def manage_hooks(stage):
    admin = Admin(checked_access(stage.forge.site_url, stage.forge.owner_token, None))
    group, project = admin.place("example"), admin.place(stage.repo.full_name)
    admin.token()
    admin.sends_group_hooks(group)
    admin.projects_in(group)
    admin.put_hook(project, None, "coralbot", stage.webhook_url, "secret")
    [hook] = admin.hooks(project)
    admin.put_hook(project, hook, "coralbot", stage.webhook_url, "secret")
    admin.recent_attempts(project, hook)


@on_gitlab
def test_requests_and_replies_fit_gitlabs_description(stage, description):
    call_everything(stage)
    routes, api = stage.forge.app.url_map.bind(""), stage.forge.api_path
    by_endpoint = {}
    for seen in stage.exchanges:
        path = seen.path if seen.path.endswith("/graphql") else api + seen.path
        by_endpoint.setdefault(routes.match(path, seen.method)[0], []).append(seen)

    assert by_endpoint.keys() == stage.forge.app.view_functions.keys() - {"static"}
    assert {
        name for name, [seen, *_] in by_endpoint.items() if not description.operation(seen)
    } == UNDESCRIBED
    described = [seen for name in by_endpoint.keys() - UNDESCRIBED for seen in by_endpoint[name]]
    assert {(seen.path, fault) for seen in described for fault in description.faults(seen)} == set()

    update, listing = by_endpoint["update_pull"][0], by_endpoint["list_pulls"][0]
    for mistake in (
        replace(update, path=f"{update.path}/files"),
        replace(update, body={"reviewers": [1]}),
        replace(update, body={"reviewer_ids": "1"}),
        replace(update, reply={**update.reply, "author": {"login": "dev-1"}}),
        replace(update, reply={**update.reply, "iid": "12"}),
        replace(listing, query={"before": "2024-01-01"}),
        replace(listing, query={"order_by": "iid"}),
    ):
        assert description.faults(mistake), mistake


@on_gitlab
def test_under_an_ordinary_account_the_bots_own_events_write_nothing_more(stage):
    stage.forge.rename_user(stage.forge.state.bot.login, "coralbot")
    stage.load_history()
    pull = stage.open_pull()
    stage.settle()
    assert [hook.headers["X-Gitlab-Event"] for hook in stage.sent] == ["Merge Request Hook", "Note Hook"]
    assert len(stage.bot_comments(pull)) == 1 and stage.writes == ["POST"]
    assert stage.graph.change(Repo(stage.repo.full_name, LOOPBACK, stage.repo.id), pull.number).comments == ()
