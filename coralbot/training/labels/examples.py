"""Choosing the training examples for a label model. Importing this needs no torch."""

import gzip
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from coralbot.domain import Change, Label, Repo, Timestamp
from coralbot.domain.labels import LabelRequest, Term
from coralbot.importers.glossary import read_glossary
from coralbot.importers.questions import read_questions
from coralbot.importers.sources import read_changes
from coralbot.importers.stack_exchange import drop_rare_tags, read_posts, read_tag_wikis
from coralbot.models.labels.changes import (
    drew_feedback,
    is_closed,
    is_dealt_with,
    labels_that_count,
    requests_for,
)
from coralbot.models.labels.inputs import Floats
from coralbot.models.labels.knowledge import builtin_terms
from coralbot.storage.graph import Graph
from coralbot.storage.graph.public_history import is_public, label_descriptions_of, repos_with_changes
from coralbot.storage.snapshots import AddedNames

VALIDATION_SHARE = 0.15
MAX_VALIDATION_REQUESTS = 2_000
MIN_UNTAGGED_REQUESTS = 100

Source = Sequence[Change | LabelRequest]
"""Pull requests or questions, oldest first."""


def read_source(path: Path, rare_below: int) -> Source:
    """Read a Stack Exchange dump, a question file or a history, whichever the path holds."""
    if _is_dump(path):
        return drop_rare_tags(read_posts(path), rare_below)
    if path.is_file() and b'"body_html"' in _first_line(path):
        return read_questions(path)
    return sorted(read_changes(path), key=lambda change: change.created_at)


def gather_terms(own: Sequence[Term], source: Path | None, glossaries: Sequence[Path]) -> list[Term]:
    """Return all glossary terms, the most specific first, since a name's first definition is used."""
    wikis = read_tag_wikis(source) if source and _has_tag_wikis(source) else []
    return [*own, *wikis, *(term for path in glossaries for term in read_glossary(path)), *builtin_terms()]


def _is_dump(path: Path) -> bool:
    return path.suffix.lower() in (".xml", ".7z") or (path / "Posts.xml").exists()


def _has_tag_wikis(path: Path) -> bool:
    return _is_dump(path) and ((path if path.is_dir() else path.parent) / "Tags.xml").exists()


def _first_line(path: Path) -> bytes:
    """Return the first non-blank line, or nothing if the file is damaged: its reader then says how."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return next(filter(bytes.strip, file), b"")
    except (OSError, EOFError, zlib.error):
        return b""


def training_examples(source: Source, now: Timestamp) -> Source:
    """Return all questions, and the changes that a member had dealt with before `now`."""
    return [each for each in source if isinstance(each, LabelRequest) or is_dealt_with(each, now)]


def has_outcome(example: Change | LabelRequest) -> bool:
    """Return whether an example's necessity is known."""
    return example.necessary is not None if isinstance(example, LabelRequest) else is_closed(example)


def requests_from(
    source: Source, now: Timestamp, workflow: frozenset[str], added: AddedNames | None = None
) -> list[LabelRequest]:
    """Return each change with the targets known before `now`. A question's targets have no dates."""
    changes = [each for each in source if isinstance(each, Change)]

    def added_to(change: Change) -> list[str]:
        return (added or {}).get(change.repo.key, {}).get(change.number, [])

    # Changes from an earlier version or a person's token may leave this bot's labels unmarked.
    own_accounts = {
        label.user.key for each in changes for label in each.labels if label.is_ours and label.user
    }

    def is_ours(label: Label, change: Change) -> bool:
        if label.user and (label.user.key in own_accounts or not label.user.is_bot):
            return label.user.key in own_accounts
        return label.is_ours or label.name in added_to(change)

    requests = []
    for change, request in zip(source, requests_for(source), strict=True):
        if isinstance(change, LabelRequest):
            requests.append(change)
            continue
        labels = [x for x in labels_that_count(change) if (x.at or 0) < now and x.name not in workflow]
        tags = tuple(dict.fromkeys(label.name for label in labels if not is_ours(label, change)))
        ours = tuple(label.name for label in labels if label.name not in tags)
        removed = tuple(name for name in added_to(change) if name not in {*workflow, *tags, *ours})
        necessary = drew_feedback(change, now) if is_closed(change, now) else None
        requests.append(replace(request, tags=tags, bot_tags=ours, removed_tags=removed, necessary=necessary))
    return requests


def common_tags(requests: Sequence[LabelRequest], min_uses: int) -> list[str]:
    """Return the tags that are used often enough, the most used first."""
    uses = Counter(tag for request in requests for tag in request.tags)
    return [tag for tag, count in uses.most_common() if count >= min_uses]


def targets_of(requests: Sequence[LabelRequest], tags: Sequence[str]) -> Floats:
    """Return a column for each tag and a last for necessity: 1, 0, or NaN where the target is unknown.

    A tag that this bot applied is unknown while it stays, so the model does not learn from itself.
    """
    rows = [
        [np.nan if tag in request.bot_tags else tag in request.tags for tag in tags]
        + [np.nan if request.necessary is None else request.necessary]
        for request in requests
    ]
    return np.array(rows, np.float32).reshape(len(requests), len(tags) + 1)


def validation_split(requests: Sequence[LabelRequest]) -> tuple[list[LabelRequest], int]:
    """Return the requests with the validation set moved to the end, and the index at which it starts.

    It is the newest of those that this bot did not tag, since only its mistakes are known on the others.
    """
    untagged = [index for index, request in enumerate(requests) if not request.tagged_by_bot]
    indices = untagged if len(untagged) >= MIN_UNTAGGED_REQUESTS else range(len(requests))
    held_out = set(indices[-min(round(VALIDATION_SHARE * len(indices)), MAX_VALIDATION_REQUESTS) :])
    order = sorted(range(len(requests)), key=lambda index: index in held_out)
    return [requests[index] for index in order], len(requests) - len(held_out)


def base_rates(targets: Floats) -> Floats:
    rates: Floats = (np.nansum(targets, axis=0) + 0.5) / (np.isfinite(targets).sum(axis=0) + 1)
    return rates.astype(np.float32)


@dataclass(frozen=True)
class TrainingFiles:
    """The files that the operator named, and whether they declared the questions and glossaries public."""

    source: Path | None = None
    glossaries: Sequence[Path] = ()
    are_public: bool = False


@dataclass(frozen=True)
class LabelTrainingData:
    """What a label model learns from. `public_sources` is as in the manifest."""

    items: Source
    terms: list[Term]
    public_sources: tuple[Repo, ...] | None


def _public_items(graph: Graph, items: Source, files: TrainingFiles) -> Source:
    public = {repo for repo in _repos_in(items) if is_public(graph, repo)}
    return [
        each
        for each in items
        if (files.are_public if isinstance(each, LabelRequest) else each.repo in public)
    ]


def gather_training_data(
    graph: Graph, items: Source, files: TrainingFiles, is_for_public: bool
) -> LabelTrainingData:
    """Collect the examples and terms. For public use, leave out all that is not known to be public."""
    public = _public_items(graph, items, files)
    repos = repos_with_changes(graph)
    has_private_part = (
        len(public) < len(items)
        or any(repo.is_private for repo in repos)
        or (files.glossaries and not files.are_public)
    )
    if has_private_part and not is_for_public:
        terms = gather_terms(graph.label_descriptions(), files.source, files.glossaries)
        return LabelTrainingData(items, terms, None)
    described = [repo for repo in repos if not repo.is_private]
    own_terms = label_descriptions_of(graph, described)
    shared = files if files.are_public else TrainingFiles()
    learned = [graph.nodes.identity(graph.nodes.find_identity(repo), Repo) for repo in _repos_in(public)]
    sources = tuple(dict.fromkeys([*described, *learned]))
    return LabelTrainingData(public, gather_terms(own_terms, shared.source, shared.glossaries), sources)


def register_public_repos(graph: Graph, items: Source, are_all_public: bool) -> None:
    """Record a history file's public repositories, so that a later change of visibility is followed.

    What the graph already knows of a repository stands.
    """
    repos = _repos_in(items)
    private_keys = {repo.key for repo in repos if repo.is_private and not are_all_public}
    for repo in repos:
        if repo.key not in private_keys and not graph.nodes.find_identity(repo):
            graph.put_repo(Repo(repo.name, repo.host, repo.id, is_private=False), seen_at=0)


def _repos_in(items: Source) -> list[Repo]:
    return list(dict.fromkeys(each.repo for each in items if isinstance(each, Change)))
