"""Erasing people. Markers are written first and every later step works from them, so it can be rerun."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from coralbot.domain import Repo, Timestamp, UserError
from coralbot.domain.erasures import Erasure, Erasures, MarkerKind, matcher_of, text_marker_inputs
from coralbot.domain.redaction import is_named_in_file
from coralbot.models.bundles import open_bundle
from coralbot.operations.people.directory import (
    DataSubject,
    Directory,
    Identity,
    PersonQuery,
    UnknownPerson,
    subject_of,
)
from coralbot.operations.status import each_tenant
from coralbot.storage import personal_data
from coralbot.storage.damage import delete_quarantined, quarantined_in
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.database import compact
from coralbot.storage.files import exclusive_of_jobs
from coralbot.storage.maintenance import database_files
from coralbot.storage.people_file import PeopleEntries, PeopleFile
from coralbot.storage.queue import Queue

RETRAINING_REASON = "a person was erased"

_OWN_FILES = ("*.db", "*.db-wal", "*.db-shm", "*.lock", "people.json", ".gitignore", "tenants")


@dataclass(frozen=True)
class ErasurePlan:
    """Whom an erasure would remove.

    `repeated` are already marked. `namesakes` and `repositories` share one of the names, and are kept.
    """

    subjects: list[DataSubject]
    repeated: list[str]
    namesakes: list[Identity]
    repositories: list[str]


@dataclass
class ErasureResult:
    """What an erasure did. `other_files` are in the data folder but not the bot's, such as a backup."""

    records: int = 0
    retraining: list[str] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)


def plan_erasure(data: DataFolder, texts: Sequence[str], is_every_use: bool, is_unseen: bool) -> ErasurePlan:
    """Find the people whom the texts name, without writing anything."""
    directory, entries = Directory(data), PeopleFile(data.root).entries
    people: dict[str, list[Identity]] = {}
    repeated = []
    for text in texts:
        try:
            identities = directory.find(text)
        except UnknownPerson:
            if erasures_of(text, entries):
                repeated.append(text)
                continue
            if not is_unseen:
                raise
            person = PersonQuery.parse(text).person
            identities = [Identity(person, logins={person.login} - {""})]
        people[identities[0].person.key] = identities
    subjects = [subject_of(identities, directory, data, is_every_use) for identities in people.values()]
    matcher = matcher_of(marker for subject in subjects for marker in subject.markers)
    namesakes = [
        each
        for each in directory.identities.values()
        if not matcher.covers(each.person) and matcher.are_named_in(" ".join([*each.logins, *each.names]))
    ]
    return ErasurePlan(
        subjects, repeated, namesakes, sorted(filter(matcher.are_named_in, _repositories(data)))
    )


def erasures_of(text: str, entries: PeopleEntries) -> list[Erasure]:
    """Return the erasures that the text names: by key if it has a host, and otherwise by login."""
    query = PersonQuery.parse(text)
    by_key = [] if query.host is None else [(MarkerKind.KEY, query.person.key)]
    by_login = [*text_marker_inputs(query.login, False)[:1], *text_marker_inputs(query.login, True)[:1]]
    return entries.matching(by_key) or entries.matching(by_login)


def _repositories(data: DataFolder) -> set[str]:
    queue = Queue.inspect(data)
    watched = {
        each.listing.repo.name for tenant in queue.tenants.all() for each in queue.repos.of(tenant.name)
    }
    return watched | {
        repo.name for tenant in each_tenant(data) for repo in tenant.graph.nodes.identities(Repo)
    }


def mark(data: DataFolder, plan: ErasurePlan, is_every_use: bool, now: Timestamp) -> None:
    """Write the markers, after which these people are never suggested and nothing new is stored on them."""
    with PeopleFile(data.root).editing() as entries:
        for subject in plan.subjects:
            entries.add(subject.markers, now)
        for login in [PersonQuery.parse(text).login for text in plan.repeated if is_every_use]:
            entries.extend(
                text_marker_inputs(login, is_ordinary=True)[:1], text_marker_inputs(login, is_ordinary=False)
            )
        erased = Erasures(entries.salt, entries.erasures)
        entries.links = [group for group in entries.links if not any(map(erased.covers, group))]
        entries.is_unfinished = True


def erase_marked(
    data: DataFolder, retrain: Callable[[str, str], object], announce: Callable[[str], object]
) -> ErasureResult:
    """Remove everything that the markers cover, and discard the models that held any of it."""
    people_file, result, names = PeopleFile(data.root), ErasureResult(), data.display_names()
    announce("Waiting for any running job or backup")
    with exclusive_of_jobs(data.root):
        erasure_count = len(people_file.entries.erasures)
        # Rows go first, since a snapshot taken after its graph is redacted would still copy them.
        result.records = personal_data.remove_rows(data, people_file.erased)
        _delete_unsearchable(data, people_file)
        for tenant in each_tenant(data):
            announce(f"Erasing from {names.full(tenant.name)}")
            result.records += tenant.graph.redact(
                before_writing=partial(_require_retraining, people_file, tenant.name)
            )
            if any(_is_named_in(bundle, people_file.erased) for bundle in tenant.bundles.glob("*.npz")):
                _require_retraining(people_file, tenant.name)
            if tenant.name in people_file.entries.owed:
                tenant.discard_personal_models()
                retrain(tenant.name, RETRAINING_REASON)
                result.retraining.append(tenant.name)
            tenant.discard_snapshots()
        announce("Rewriting the database files")
        blocked = [str(path) for path in database_files(data) if not compact(path)]
        with people_file.editing() as entries:
            entries.owed, entries.is_unfinished = [], bool(blocked) or len(entries.erasures) > erasure_count
    if blocked:
        raise UserError(
            f"The erasure is not finished: another process is still reading an older state of {blocked[0]}. "
            "Run `coralbot people reapply` once it has ended."
        )
    own = {path for pattern in _OWN_FILES for path in data.root.glob(pattern)}
    result.other_files = sorted(path.name for path in set(data.root.iterdir()) - own)
    return result


def _delete_unsearchable(data: DataFolder, people_file: PeopleFile) -> None:
    """Delete the quarantined databases, and the personal models of a lost graph."""
    delete_quarantined(data.root)
    for folder in filter(Path.is_dir, data.tenants_folder.glob("*")):
        with closing(Tenant(folder)) as tenant:
            if not tenant.has_graph:
                tenant.discard_personal_models()
            elif any(quarantined_in(folder)):
                _require_retraining(people_file, tenant.name)
        delete_quarantined(folder)


def _require_retraining(people_file: PeopleFile, tenant: str) -> None:
    """Record that the personal models must go, before redaction hides that they knew anyone."""
    with people_file.editing() as entries:
        entries.owed = sorted({*entries.owed, tenant})


def _is_named_in(bundle: Path, erased: Erasures) -> bool:
    """Return whether a bundle names an erased person, perhaps from history that is no longer stored."""
    try:
        with open_bundle(bundle) as archive:
            texts = (archive[name].tobytes() for name in ("manifest", "lexicon") if name in archive)
            return any(is_named_in_file(text, erased) for text in texts)
    except UserError:
        return True


def remove_marker(data: DataFolder, text: str) -> None:
    """Let an erased person be recorded again."""
    people_file = PeopleFile(data.root)
    found = erasures_of(text, people_file.entries)
    if not found:
        raise UserError(f"No erased person has a marker for {text}.")
    if len(found) > 1:
        raise UserError(f"Several erased people have had the login {text}. Write HOST:LOGIN or HOST#ID.")
    people_file.lift(found[0])
