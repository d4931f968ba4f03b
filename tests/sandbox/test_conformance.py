"""The sandbox and the bot against GitHub's own schemas, so that they cannot agree on a mistake."""

import gzip
import json
import re
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator

from coralbot.domain.labels import Term
from coralbot.forges.github.manifest import convert, form_url, manifest_for
from coralbot.sandbox.github.access import PAGES
from coralbot.sandbox.state import Action
from coralbot.webhooks.threaded import free_port
from tests.github_rig import agree_to


def allow_null(node):
    """OpenAPI 3.0 spells a null type as `nullable`."""
    if node.get("nullable") is True:
        return {"anyOf": [{"type": "null"}, {**node, "nullable": False}]}
    return node


class Schemas:
    def __init__(self, folder):
        with gzip.open(folder / "rest-openapi.json.gz") as rest:
            self.rest = json.load(rest, object_hook=allow_null)
        # Enterprise Server has this field, which the schema leaves out.
        self.rest["components"]["schemas"]["public-user"]["properties"]["suspended_at"] = {"type": "string"}
        with gzip.open(folder / "webhooks-openapi.json.gz") as webhooks:
            self.webhooks = json.load(webhooks)

    def webhook_faults(self, webhook):
        payload = json.loads(webhook.body)
        name = f"{webhook.headers['X-GitHub-Event']}-{payload.get('action', '')}".replace("_", "-").strip("-")
        return faults(self.webhooks, self.webhooks["webhooks"][name]["post"]["requestBody"], payload)

    def exchange_faults(self, seen):
        operation = self.operation(seen)
        if operation is None or str(seen.status) not in operation["responses"]:
            return [f"no {seen.status} to {seen.method} {seen.path}"]
        known = {resolve(self.rest, parameter)["name"] for parameter in operation.get("parameters", [])}
        found = [f"no parameter {name}" for name in seen.query if name not in known]
        if seen.body:
            found += faults(self.rest, operation["requestBody"], seen.body)
        if seen.status in (204, 304):
            return found
        return found + faults(self.rest, operation["responses"][str(seen.status)], seen.reply)

    def operation(self, seen):
        for template, operations in self.rest["paths"].items():
            pattern = re.sub(r"\{\w+_(id|number)\}", "[0-9]+", template.replace("{path}", ".+"))
            pattern = re.sub(r"\{\w+\}", "[^/]+", pattern)
            if re.fullmatch(pattern, seen.path):
                return operations.get(seen.method.lower())
        return None


def resolve(document, node):
    if "$ref" not in node:
        return node
    section, name = node["$ref"].split("/")[-2:]
    return document["components"][section][name]


def faults(document, message, value):
    schema = resolve(document, message)["content"]["application/json"]["schema"]
    validator = Draft202012Validator({**schema, "components": document["components"]})
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]


@pytest.fixture(scope="module")
def schemas(shared):
    return Schemas(shared / "forges/github")


def act_on_issues(rig):
    github = rig.github
    issue, epic, gone = (
        github.open_issue(rig.shop, number, "dev-3", "Tokens", "Slow") for number in (1, 2, 3)
    )
    github.set_parent(issue, epic)
    github.edit(issue, "Sessions", "")
    github.delete_issue(gone)
    pull = rig.open_pull(4, "Fixes #1", ["a.py", "b.py"])
    pull.patches["a.py"], pull.renamed_from["b.py"] = "@@ -0,0 +1 @@\n+cached = token", "old.py"
    pull.is_from_fork, pull.assignees = True, [github.state.user("dev-3")]
    github.set_draft(pull, True)
    github.set_draft(pull, False)
    github.label(pull, "dev-3", "bug")
    github.unlabel(pull, "dev-3", "bug")
    github.push(pull, ["a.py", "b.py", "c.py"])
    github.retarget(pull, "release", pull.files)
    github.edit(pull, "Rank synonyms", "")
    github.request_review(pull, "dev-1", "dev-2")
    github.request_review(pull, "dev-1", "dev-2", is_removal=True)
    github.review(pull, "dev-3").user = None
    github.review(pull, "dev-4", "PENDING")
    github.edit_comment(pull, github.comment_inline(pull, "dev-3", "Why?"), "dev-3", "How?")
    github.edit_review(pull, github.review(pull, "stranger", "COMMENTED", "Hm"), "dev-3", "Fine")
    github.delete_comment(pull, github.comment(pull, "dev-3", "Thanks"), "dev-3")
    github.close(pull, is_merged=False)
    github.reopen(pull)
    return pull


def read_everything(rig):
    github, forge, repo = rig.github, rig.forge, rig.repo
    github.commit(rig.shop, "docs/CODEOWNERS", "* @dev-2\n" * 200_000)
    github.add_team(rig.shop.owner, "auth", ["dev-2"])
    github.state.user("dev-2").is_blocked = True
    person = rig.person("dev-2")
    github.rename_user("dev-2", "dev-20")
    forge.accounts(repo, [person])
    for owner in ("@dev-3", "@example/auth", "dev-3@example.com"):
        forge.members(repo, owner)
    public = replace(repo, is_private=False)
    rig.shop.readers.add(github.state.user("reader"))
    forge.accounts(public, [rig.person("reader")])
    forge.members(public, "@example/auth")
    github.uses_rulesets, rig.shop.code_owner_branches = True, {"release"}
    forge.requires_code_owners(forge.pull_request(repo, 4))
    rig.intercept = lambda request: ("", 404) if "graphql" in request.path else None
    forge.work_items(*(f"example/shop#{number}" for number in (1, 3, 4, 5)))
    rig.intercept = lambda request: None
    forge.read_file(repo, ["CODEOWNERS", "docs/CODEOWNERS"])
    forge.standing()
    rig.app.tenants()
    forge.repository(repo)
    forge.repositories()
    rig.archive.repositories()
    forge.updated_since(repo, 0)
    github.access.quota(rig.shop.owner, "graphql").used = 4_500
    forge.busy([person])
    github.access.quota(rig.shop.owner, "graphql").used = 0
    forge.history(repo, None)


def write_everything(rig, pull):
    forge, found = rig.forge, rig.read(pull)
    comment_id = forge.post_comment(found, "Hello")
    forge.edit_comment(found, comment_id, "Hi")
    for note in rig.read(pull).notes:
        assert not forge.has_reacted(found, note)
        forge.react(found, note, True)
        assert forge.has_reacted(found, note)
    forge.request_reviewers(found, [rig.person("dev-5")])
    forge.remove_reviewers(found, [rig.person("dev-5")])
    rig.github.add_team(pull.repo.owner, "backend", ["dev-5"])
    rig.github.request_team_review(pull, "dev-1", "backend")
    assert rig.read(pull).requested_teams == ("@example/backend",)
    forge.create_label(rig.repo, Term("area/auth", "Logging in"))
    forge.add_labels(found, [term.name for term in forge.repo_labels(rig.repo).values()])
    forge.remove_label(found, *forge.add_labels(found, ["bug"]))


def register(rig):
    github, hook_url = rig.github, f"http://127.0.0.1:{free_port()}/webhooks/github"
    manifest = {**manifest_for("coralbot", github.url, hook_url, True, False), "redirect_url": github.url}
    convert(rig.options["api_url"], agree_to(form_url(github.url, "example"), manifest)["code"], None)
    github.install(rig.shop.owner)
    github.registration.send_webhooks()
    assert rig.app.hook() and rig.app.recent_attempts()


def act_on_repositories(github, repo):
    github.announce_repo(repo)
    github.remove_member(repo, "dev-6")
    github.set_archived(repo, True)
    github.set_archived(repo, False)
    github.set_private(repo, False)
    github.set_private(repo, True)
    github.move_repo(repo, "example/store")
    github.move_repo(repo, "other/store")
    github.remove_repo(repo)
    for change in (github.install, github.suspend, github.install, github.uninstall):
        change(repo.owner)


def test_every_payload_request_and_reply_fits_githubs_schemas(rig, schemas):
    github, actions, word = rig.github, set(), rig.github.webhooks_for
    github.webhooks_for = lambda happening: actions.add(happening.action) or word(happening)
    register(rig)
    pull = act_on_issues(rig)
    read_everything(rig)
    write_everything(rig, pull)
    act_on_repositories(github, rig.shop)

    assert [fault for webhook in github.outbox for fault in schemas.webhook_faults(webhook)] == []
    rest = [seen for seen in rig.exchanges if seen.path != "/api/graphql" and "/apps" not in seen.path]
    assert [(seen.path, fault) for seen in rest for fault in schemas.exchange_faults(seen)] == []
    routes = github.app.url_map.bind("")
    used = {routes.match(github.api_path + seen.path, seen.method)[0] for seen in rest}
    assert used == set(github.app.view_functions) - {"static", "run_query", *PAGES}
    assert actions == set(Action)


def test_the_check_can_fail(rig, schemas):
    rig.forge.post_comment(rig.read(rig.open_pull(1000)), "Hello")
    opened, post = rig.github.outbox[0], rig.exchanges[-1]
    assert schemas.webhook_faults(opened) == schemas.exchange_faults(post) == []

    assert schemas.webhook_faults(replace(opened, body=opened.body.replace(b'"sha"', b'"hash"')))
    for mistake in (
        {"path": "/repos/example/shop/pulls/1000/notes"},
        {"method": "PUT"},
        {"status": 200},
        {"query": {"limit": "100"}},
        {"body": {"text": "Hello"}},
        {"reply": {**post.reply, "id": "1"}},
        {"reply": {**post.reply, "created_at": None}},
    ):
        assert schemas.exchange_faults(replace(post, **mistake)), mistake
