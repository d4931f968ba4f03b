"""All that a label model is trained on, and whether all of it is public. Importing this needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from coralbot.domain import Change, Repo
from coralbot.domain.requests import LabelRequest, Term
from coralbot.storage.graph import Graph
from coralbot.storage.public_history import is_public, label_descriptions_of, repos_with_changes
from coralbot.training.labels.lessons import Source, gather_terms


@dataclass(frozen=True)
class TrainingFiles:
    """What the operator named. `are_public` is their word for the questions and glossaries."""

    source: Path | None = None
    glossaries: Sequence[Path] = ()
    are_public: bool = False


@dataclass(frozen=True)
class LabelTrainingData:
    """`public_sources` is as in the manifest."""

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
    """For public repositories, whatever is not known to be public is left out."""
    public = _public_items(graph, items, files)
    repos = repos_with_changes(graph)
    has_private_part = (
        len(public) < len(items)
        or any(repo.is_private for repo in repos)
        or (files.glossaries and not files.are_public)
    )
    if has_private_part and not is_for_public:
        return LabelTrainingData(
            items, gather_terms(graph.label_descriptions(), files.source, files.glossaries), None
        )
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
