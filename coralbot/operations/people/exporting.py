"""Exporting everything stored about one person, and nothing that is only about others."""

from typing import Any

from coralbot.domain import Change, Person, Repo, Timestamp
from coralbot.domain.erasures import Erasures, matcher_of
from coralbot.domain.redaction import text_of
from coralbot.operations.people.directory import DataSubject, Identity, address_of
from coralbot.operations.status import each_tenant, optional_time
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.database import Row
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.personal_data import rows_on


def export_of(subject: DataSubject, data: DataFolder, now: Timestamp) -> dict[str, Any]:
    """Return a person's data from every tenant and table, ready for JSON."""
    matcher, tenants = matcher_of(subject.markers), {}
    repos: dict[str, str] = {}
    for tenant in each_tenant(data):
        repos |= {repo.key: repo.name for repo in tenant.graph.nodes.identities(Repo)}
        if any((held := _graph_rows(tenant, matcher)).values()):
            models = [model for kind in ModelKind for model in tenant.registry.models(kind) if model.is_kept]
            tenants[tenant.name] = held | {"models": [model.bundle for model in models if model.is_personal]}
    rows = {name: [_readable(row, repos) for row in found] for name, found in rows_on(data, matcher).items()}
    identities = [_identity_row(each) for each in subject.identities]
    return {"exported_at": optional_time(now), "identities": identities, "tenants": tenants, **rows}


def _identity_row(identity: Identity) -> Row:
    person = identity.person
    return {
        "address": address_of(person),
        "key": person.key,
        "login": person.login,
        "former_logins": sorted(identity.logins - {person.login.lower()}),
        "names": sorted(identity.names),
    }


def _graph_rows(tenant: Tenant, matcher: Erasures) -> dict[str, list[Row]]:
    names = ("changes", "reviews", "comments", "labels", "assignments", "requests", "work_items", "mentions")
    held: dict[str, list[Row]] = {name: [] for name in names}
    with tenant.graph.snapshot():
        for change in tenant.graph.stored_changes():
            where = {"repo": change.repo.name, "number": change.number}
            if matcher.covers(change.author, tenant.name):
                held["changes"].append(where | _change_row(change))
            for name, user, details in _activities(change):
                if matcher.covers(user, tenant.name):
                    held[name].append(_readable(where | details, {}))
            held["mentions"] += [where | {"text": line} for line in _matching_lines(text_of(change), matcher)]
        for item in tenant.graph.work_items():
            held["work_items"] += [
                _readable({"work_item": item.key, "at": each.at}, {})
                for each in item.participants
                if matcher.covers(each.user, tenant.name)
            ]
            lines = _matching_lines(f"{item.title}\n{item.body}", matcher)
            held["mentions"] += [{"work_item": item.key, "text": line} for line in lines]
        for label in tenant.graph.label_descriptions():
            held["mentions"] += [
                {"label": label.name, "text": line} for line in _matching_lines(label.definition, matcher)
            ]
    return held


def _activities(change: Change) -> list[tuple[str, Person | None, Row]]:
    return [
        *(("reviews", each.user, {"at": each.at, "state": each.state}) for each in change.reviews),
        *(("comments", each.user, {"at": each.at, "inline": each.inline}) for each in change.comments),
        *(("labels", each.user, {"at": each.at, "name": each.name}) for each in change.labels),
        *(("assignments", each, {}) for each in change.assignees),
        *(
            ("requests", person, {"role": role, "at": each.at, "removed_at": each.removed_at})
            for each in change.requests
            for role, person in (
                ("reviewer", each.user),
                ("requester", each.by),
                ("remover", each.removed_by),
            )
        ),
        *(
            ("work_items", person, {"work_item": item.key})
            for item in (*change.work_items, *change.parent_items)
            for person in item.people
        ),
    ]


def _change_row(change: Change) -> Row:
    times = ("created_at", "updated_at", "closed_at", "ready_at")
    content = ("files", "diff", "additions", "deletions")
    names = ("title", "body", *times, "is_merged", "is_draft", "base_branch", "head_branch", *content)
    fields = _readable({name: getattr(change, name) for name in names}, {})
    return fields | {"work_items": [item.key for item in change.work_items]}


def _matching_lines(text: str, matcher: Erasures) -> list[str]:
    if not matcher.are_named_in(text):
        return []
    return list(dict.fromkeys(filter(matcher.are_named_in, text.splitlines())))


def _readable(row: Row, repos: dict[str, str]) -> Row:
    """Return the row with its times as text and its repository's key as a name."""
    readable = {
        name: optional_time(value) if f"_{name}".endswith("_at") else value for name, value in row.items()
    }
    if row.get("name") == "away_until" and "value" in row:
        readable["value"] = optional_time(row["value"])
    if row.get("repo") in repos:
        readable["repo"] = repos[row["repo"]]
    return readable
