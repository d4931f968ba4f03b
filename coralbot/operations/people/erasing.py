"""Erasing people. The markers come first, and all else works from them, so any step can be run again."""

from collections.abc import Callable, Sequence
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
    each_tenant,
    subject_of,
)
from coralbot.storage import personal_data
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.files import exclusive_of_jobs
from coralbot.storage.maintenance import compact, database_files
from coralbot.storage.people_file import PeopleEntries, PeopleFile
from coralbot.storage.queue import Queue

RETRAINING_REASON = "a person was erased"

_OWN_FILES = ("*.db", "*.db-wal", "*.db-shm", "*.lock", "people.json", ".gitignore", "tenants")


@dataclass(frozen=True)
class ErasurePlan:
    """`repeated` are marked already. `namesakes` and `repositories` bear one of the names, and stay."""

    subjects: list[DataSubject]
    repeated: list[str]
    namesakes: list[Identity]
    repositories: list[str]


@dataclass
class ErasureResult:
    """`other_files` are in the data folder without being the bot's own, as a backup may be."""

    records: int = 0
    retraining: list[str] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)


def plan_erasure(data: DataFolder, texts: Sequence[str], is_every_use: bool, is_unseen: bool) -> ErasurePlan:
    """It writes nothing."""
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
            person = PersonQuery.read(text).person
            identities = [Identity(person, logins={person.login} - {""})]
        people[identities[0].person.key] = identities
    subjects = [subject_of(identities, directory, data, is_every_use) for identities in people.values()]
    going = matcher_of(mark for subject in subjects for mark in subject.marks)
    namesakes = [
        each
        for each in directory.identities.values()
        if not going.covers(each.person) and going.are_named_in(" ".join([*each.logins, *each.names]))
    ]
    return ErasurePlan(subjects, repeated, namesakes, sorted(filter(going.are_named_in, _repositories(data))))


def erasures_of(text: str, entries: PeopleEntries) -> list[Erasure]:
    """By their key where it is given, and else by their login."""
    wanted = PersonQuery.read(text)
    by_key = [] if wanted.host is None else [(MarkerKind.KEY, wanted.person.key)]
    by_login = [*text_marker_inputs(wanted.login, False)[:1], *text_marker_inputs(wanted.login, True)[:1]]
    return entries.bearing(by_key) or entries.bearing(by_login)


def _repositories(data: DataFolder) -> set[str]:
    queue = Queue.inspect(data)
    watched = {
        each.listing.repo.name for tenant in queue.tenants.all() for each in queue.repos.of(tenant.name)
    }
    return watched | {
        repo.name for tenant in each_tenant(data) for repo in tenant.graph.nodes.identities(Repo)
    }


def mark(data: DataFolder, plan: ErasurePlan, is_every_use: bool, now: Timestamp) -> None:
    """From here on nobody names them, and nothing new is stored about them."""
    with PeopleFile(data.root).editing() as entries:
        for subject in plan.subjects:
            entries.add(subject.marks, now)
        for login in [PersonQuery.read(text).login for text in plan.repeated if is_every_use]:
            entries.extend(
                text_marker_inputs(login, is_ordinary=True)[:1], text_marker_inputs(login, is_ordinary=False)
            )
        erased = Erasures(entries.salt, entries.erasures)
        entries.links = [group for group in entries.links if not any(map(erased.covers, group))]
        entries.is_unfinished = True


def erase_marked(
    data: DataFolder, retrain: Callable[[str, str], object], announce: Callable[[str], object]
) -> ErasureResult:
    """Remove all that the markers cover."""
    people_file, outcome = PeopleFile(data.root), ErasureResult()
    announce("Waiting for any job or backup in hand")
    with exclusive_of_jobs(data.root):
        covered = len(people_file.entries.erasures)
        # Before the graphs, since a snapshot that is taken after a graph's turn reads these rows too.
        outcome.records = personal_data.remove_rows(data, people_file.erased)
        for tenant in each_tenant(data):
            announce(f"Going through {tenant.name}")
            outcome.records += tenant.graph.redact(before_writing=partial(_owe, people_file, tenant.name))
            if any(_is_named_in(bundle, people_file.erased) for bundle in tenant.bundles.glob("*.npz")):
                _owe(people_file, tenant.name)
            if tenant.name in people_file.entries.owed:
                tenant.discard_models()
                retrain(tenant.name, RETRAINING_REASON)
                outcome.retraining.append(tenant.name)
            tenant.discard_snapshots()
        announce("Rewriting the database files")
        blocked = [str(path) for path in database_files(data) if not compact(path)]
        with people_file.editing() as entries:
            entries.owed, entries.is_unfinished = [], bool(blocked) or len(entries.erasures) > covered
    if blocked:
        raise UserError(
            f"The erasure is not finished: another process is still reading an older state of {blocked[0]}. "
            "Run `coralbot people reapply` once it has ended."
        )
    own = {path for pattern in _OWN_FILES for path in data.root.glob(pattern)}
    outcome.other_files = sorted(path.name for path in set(data.root.iterdir()) - own)
    return outcome


def _owe(people_file: PeopleFile, tenant: str) -> None:
    """Noted first, since a graph that has been redacted no longer shows that its models knew anyone."""
    with people_file.editing() as entries:
        entries.owed = sorted({*entries.owed, tenant})


def _is_named_in(bundle: Path, erased: Erasures) -> bool:
    """A label model may have learned its words from a file, or from a repository that has since gone."""
    try:
        with open_bundle(bundle) as archive:
            texts = (archive[name].tobytes() for name in ("manifest", "lexicon") if name in archive)
            return any(is_named_in_file(text, erased) for text in texts)
    except UserError:
        return True


def lift(data: DataFolder, text: str) -> None:
    people_file = PeopleFile(data.root)
    found = erasures_of(text, people_file.entries)
    if not found:
        raise UserError(f"No erased person has a marker for {text}.")
    if len(found) > 1:
        raise UserError(f"Several erased people have had the login {text}. Write HOST:LOGIN or HOST#ID.")
    people_file.lift(found[0])
