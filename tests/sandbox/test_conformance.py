"""The sandbox and the bot against GitHub's own schemas, so that they cannot agree on a mistake."""

import gzip
import json
import re
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator

from tests.stage import SEARCH_FILES


def allow_null(node):
    """OpenAPI 3.0 spells a null type as `nullable`."""
    if node.get("nullable") is True:
        return {"anyOf": [{"type": "null"}, {**node, "nullable": False}]}
    return node


class Schemas:
    def __init__(self, folder):
        with gzip.open(folder / "rest-openapi.json.gz") as rest:
            self.rest = json.load(rest, object_hook=allow_null)
        with gzip.open(folder / "webhooks-openapi.json.gz") as webhooks:
            self.webhooks = json.load(webhooks)

    def delivery_faults(self, delivery):
        name = f"{delivery.event}-{delivery.payload['action']}".replace("_", "-")
        return faults(self.webhooks, self.webhooks["webhooks"][name]["post"]["requestBody"], delivery.payload)

    def exchange_faults(self, seen):
        operation = self.operation(seen)
        if operation is None or str(seen.status) not in operation["responses"]:
            return [f"no {seen.status} to {seen.method} {seen.path}"]
        known = {resolve(self.rest, parameter)["name"] for parameter in operation.get("parameters", [])}
        found = [f"no parameter {name}" for name in seen.query if name not in known]
        if seen.body is not None:
            found += faults(self.rest, operation["requestBody"], seen.body)
        return found + faults(self.rest, operation["responses"][str(seen.status)], seen.reply)

    def operation(self, seen):
        for template, operations in self.rest["paths"].items():
            pattern = re.sub(r"\{\w+\}", "[^/]+", re.sub(r"\{\w+_(id|number)\}", "[0-9]+", template))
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


def do_everything(stage):
    github = stage.forge
    stage.load_history()
    issue, epic, gone = (
        github.open_issue(stage.repo, number, "dev-3", "Tokens", "Slow") for number in (1, 2, 3)
    )
    github.set_parent(issue, epic)
    github.edit(issue, "Sessions", "")
    github.delete_issue(gone)
    pull = stage.open_pull(body="Fixes #1, fixes #3, fixes #4, fixes #1000", is_draft=True)
    pull.patches[pull.files[0]] = "@@ -0,0 +1 @@\n+cached = token"
    github.set_draft(pull, False)
    stage.settle()
    github.label(pull, "dev-3", "bug")
    github.unlabel(pull, "dev-3", "area/auth")
    github.push(pull, SEARCH_FILES)
    github.edit(pull, "Rank synonyms", "")
    github.review(pull, "dev-3").user = None
    github.review(pull, "dev-4", "PENDING")
    github.comment_inline(pull, "dev-3", "Why?")
    github.delete_comment(pull, github.comment(pull, "dev-3", "Thanks"), "dev-3")
    stage.settle()
    github.set_draft(pull, True)
    github.close(pull, is_merged=True)
    stage.settle()


def test_every_payload_request_and_reply_fits_githubs_schemas(stage, model, schemas):
    do_everything(stage)

    assert [fault for delivery in stage.sent for fault in schemas.delivery_faults(delivery)] == []
    assert [fault for seen in stage.exchanges for fault in schemas.exchange_faults(seen)] == []
    routes = stage.forge.app.url_map.bind("")
    used = {routes.match("/api/v3" + seen.path, seen.method)[0] for seen in stage.exchanges}
    assert used == set(stage.forge.app.view_functions) - {"static"}


def test_the_check_can_fail(stage, schemas):
    stage.load_history()
    stage.open_pull()
    stage.settle()
    opened = stage.sent[0]
    post = next(seen for seen in stage.exchanges if seen.status == 201 and "comments" in seen.path)
    assert schemas.delivery_faults(opened) == schemas.exchange_faults(post) == []

    del opened.payload["pull_request"]["base"]["repo"]["id"]
    assert schemas.delivery_faults(opened)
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
