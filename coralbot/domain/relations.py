"""The kinds of node and edge in the socio-technical graph, and the nodes that a change touches."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import chain

from coralbot.domain.values import LATEST_TIME, Change, Person, Timestamp
from coralbot.domain.words import sentences, words

_GENERATED_NAMES = frozenset(
    {
        "go.sum",
        "go.work.sum",
        "npm-shrinkwrap.json",
        "package-lock.json",
        "package.resolved",
        "pnpm-lock.yaml",
    }
)
_GENERATED_SUFFIXES = (
    *(".lock", ".lockb", ".lockfile", ".lock.json", ".lock.hcl"),
    *(".min.js", ".min.css", ".js.map", ".css.map", ".snap"),
    *(".pb.go", ".pb.gw.go", ".pb.cc", ".pb.h", "_pb2.py", "_pb2.pyi", "_pb2_grpc.py"),
    *(".designer.cs", ".g.cs", ".g.dart", ".freezed.dart"),
)
_GENERATED_PARTS = ("/generated/", "/__generated__/", ".generated.", "_generated.")


def is_generated(path: str) -> bool:
    """Return whether a path is a lock file or a generated file."""
    rooted = f"/{path.lower()}"
    return (
        rooted.endswith(_GENERATED_SUFFIXES)
        or rooted.rpartition("/")[2] in _GENERATED_NAMES
        or "/node_modules/" in rooted
        or ("generated" in rooted and any(part in rooted for part in _GENERATED_PARTS))
    )


MAX_LINES = 1_000_000
MAX_FOLDER_LEVELS = 32
MAX_FOLDER_CHARACTERS = 500


class NodeKind(IntEnum):
    """A kind of node, stored by number."""

    PERSON = 1
    REPO = 2
    CHANGE = 3
    FILE = 4
    FOLDER = 5
    WORK_ITEM = 6
    WORD = 7
    TENANT = 8
    BRANCH = 9


class Relation(IntEnum):
    """A kind of edge, stored by a number below 32. An edge starts at the change, except where noted."""

    CREATES = 1
    REVIEWS = 2
    COMMENTS_ON = 3
    CONTAINS = 4
    CHANGES = 5
    LINKED_TO = 6
    TITLE_WORD = 7
    BODY_WORD = 8
    # Shortcuts, so that ranking finds related changes in one hop.
    IN_TENANT = 9
    IN_FOLDER = 10
    UNDER_FOLDER = 11
    PATH_WORD = 12
    # From a file to a word of its name.
    FILE_WORD = 13
    # From a work item to a word of its text, and to its parent.
    ITEM_WORD = 14
    PARENT_OF = 15
    REQUESTS = 16
    DECLINED_BY = 17
    TARGETS = 18
    # To a change that it cites, reverts or is stacked on. Found when ranking, and never stored.
    REFERS_TO = 19
    # To a reviewer whom the bot had suggested.
    PROMPTED = 20


# What people did on a change, and then also how they were asked to.
PERSON_RELATIONS = (Relation.CREATES, Relation.REVIEWS, Relation.COMMENTS_ON)
ALL_PERSON_RELATIONS = (*PERSON_RELATIONS, Relation.REQUESTS, Relation.DECLINED_BY, Relation.PROMPTED)

TARGET_KIND = {
    Relation.CHANGES: NodeKind.FILE,
    Relation.LINKED_TO: NodeKind.WORK_ITEM,
    Relation.TITLE_WORD: NodeKind.WORD,
    Relation.BODY_WORD: NodeKind.WORD,
    Relation.IN_TENANT: NodeKind.TENANT,
    Relation.IN_FOLDER: NodeKind.FOLDER,
    Relation.UNDER_FOLDER: NodeKind.FOLDER,
    Relation.PATH_WORD: NodeKind.WORD,
    Relation.TARGETS: NodeKind.BRANCH,
}


def touched_names(change: Change) -> dict[Relation, list[str]]:
    """The names of the nodes that a change's own text and files tie it to, each once.

    Lock files and generated files count only in a change that has no others.
    """
    paths = sorted(set(change.files))
    files = [path for path in paths if not is_generated(path)] or paths
    folders = dict.fromkeys(map(folder_of, files))
    names: dict[Relation, Iterable[str]] = {
        Relation.IN_TENANT: [""],
        Relation.CHANGES: files,
        Relation.IN_FOLDER: folders,
        Relation.UNDER_FOLDER: chain.from_iterable(map(ancestors, folders)),
        Relation.PATH_WORD: chain.from_iterable(map(_segment_words, "/".join(files).split("/"))),
        Relation.TITLE_WORD: words(change.title),
        Relation.BODY_WORD: chain.from_iterable(sentences(change.body)),
        Relation.LINKED_TO: sorted(item.key.lower() for item in change.work_items),
        Relation.TARGETS: [change.base_branch] if change.base_branch else [],
    }
    return {relation: list(dict.fromkeys(found)) for relation, found in names.items()}


_segment_words = lru_cache(maxsize=50_000)(words)


def lines_changed(change: Change) -> int:
    """Return the lines added and removed, or 0 if they are unknown."""
    return min((change.additions or 0) + (change.deletions or 0), MAX_LINES)


def scope_of(relation: Relation, repo: int) -> int:
    """Return the scope of a relation's target: the repository for paths and branches, and otherwise 0."""
    return repo if TARGET_KIND[relation] in (NodeKind.FILE, NodeKind.FOLDER, NodeKind.BRANCH) else 0


def participation(change: Change) -> list[tuple[Relation, Person, Timestamp]]:
    """Who wrote, reviewed and commented on a change, and when. Bots and ignored changes do not count."""
    if not change.is_counted:
        return []
    acts = [(Relation.CREATES, change.author, change.created_at)] if change.author else []
    acts += [(Relation.REVIEWS, person, at) for person, at in change.reviewers.items()]
    acts += [
        (Relation.COMMENTS_ON, comment.user, comment.at)
        for comment in change.comments
        if change.is_peer(comment.user)
    ]
    # Clocks and rebases can date a review before its change.
    return [(relation, person, max(at, change.created_at)) for relation, person, at in acts]


def requests_and_declines(change: Change) -> list[tuple[Relation, Person, Timestamp]]:
    """Who was asked to review a change, and whose request was removed before they had reviewed.

    What a bot requests or removes does not count, or the ranker would learn from its own.
    """
    if not change.requests or not change.is_counted:
        return []
    reviewed_at = {person.key: at for person, at in change.reviewers.items()}
    acts = []
    for request in change.requests:
        if not change.is_peer(request.user):
            continue
        if not (request.by and request.by.is_bot):
            acts.append((Relation.REQUESTS, request.user, request.at))
        is_removed_by_bot = request.removed_by is not None and request.removed_by.is_bot
        first_review = reviewed_at.get(request.user.key, LATEST_TIME)
        if request.removed_at and request.removed_at < first_review and not is_removed_by_bot:
            acts.append((Relation.DECLINED_BY, request.user, request.removed_at))
    return [(relation, person, max(at, change.created_at)) for relation, person, at in acts]


def prompted_reviews(change: Change) -> list[tuple[Relation, Person, Timestamp]]:
    """Who reviewed a change after the bot had suggested them, and when."""
    keys = {review.user.key for review in change.reviews if review.is_prompted}
    acts = participation(change) if keys else []
    return [
        (Relation.PROMPTED, who, at) for how, who, at in acts if how is Relation.REVIEWS and who.key in keys
    ]


def even_sample(names: Sequence[str], limit: int) -> list[str]:
    """Return evenly spaced names, so that the sample of a huge change covers the whole alphabet."""
    count = min(len(names), limit)
    return [names[place * len(names) // count] for place in range(count)]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(folder: str) -> list[str]:
    """The folder itself and those above it, without the root. Of a very deep one, only the topmost."""
    parts = f"{folder}/"[: MAX_FOLDER_CHARACTERS + 1].split("/", MAX_FOLDER_LEVELS)[:-1] if folder else []
    return ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def file_name_words(path: str) -> list[str]:
    return list(dict.fromkeys(words(path.rpartition("/")[2])))
