"""Who applied each of a pull request's labels, whatever the label was called at the time."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from coralbot.bot.messages import MARKER
from coralbot.domain import Change, Label, Note, PullRequest, Repo, Timestamp
from coralbot.forges.errors import ForgeError
from coralbot.forges.protocol import Archive
from coralbot.storage.graph import Graph
from coralbot.storage.graph.labels import label_names_of, put_label_names

log = logging.getLogger(__name__)


class LabelEvents:
    """Interprets the label events of one tenant's pull requests."""

    def __init__(self, graph: Graph, archive: Archive) -> None:
        self._graph = graph
        self._archive = archive
        self._names_looked_up: set[tuple[str, str]] = set()

    def resolved(self, pull: PullRequest, now: Timestamp) -> PullRequest:
        """Return the pull request with its label events under today's names, and the bot's own marked."""
        if not pull.label_edits:
            return pull
        change, login = pull.change, self._archive.own_login
        self._look_up_new_names(change, now)
        names = label_names_of(self._graph, change.repo)
        edits = tuple(
            replace(
                edit,
                name=names.current(edit.name, edit.at),
                is_ours=edit.user is not None and edit.user.login == login,
            )
            for edit in pull.label_edits
        )
        added = {edit.name: Label(edit.name, edit.at, edit.user) for edit in edits if not edit.is_removal}
        change = replace(change, labels=tuple(added.get(label.name, label) for label in change.labels))
        return replace(pull, change=with_own_labels_marked(change, pull.notes, login), label_edits=edits)

    def _look_up_new_names(self, change: Change, now: Timestamp) -> None:
        """Read the repository's labels once for each name that is new, since it may be a rename."""
        known = self._graph.label_names(change.repo)
        unknown = {(change.repo.key, label.name) for label in change.labels if label.name not in known}
        if unknown <= self._names_looked_up:
            return
        try:
            read_labels(self._archive, self._graph, change.repo, now)
        except ForgeError as error:
            log.warning("%s: its labels could not be read: %s", change.repo.name, error)
        else:
            self._names_looked_up |= unknown


def read_labels(archive: Archive, graph: Graph, repo: Repo, now: Timestamp) -> list[str]:
    """Fetch and store a repository's labels, and return their names."""
    labels = archive.repo_labels(repo)
    put_label_names(graph, repo, {id: label.name for id, label in labels.items()}, now)
    graph.put_label_descriptions(repo, labels.values())
    return [label.name for label in labels.values()]


def with_own_labels_marked(change: Change, notes: Sequence[Note], own_login: str) -> Change:
    """Mark the labels that this bot applied. Under a person's token, it is known by its comment."""
    authors = (note.author for note in notes if note.body.startswith(MARKER))
    logins = {own_login} if own_login else {author.login for author in authors if author and author.is_bot}
    labels = (
        replace(label, is_ours=True) if label.user and label.user.login in logins else label
        for label in change.labels
    )
    return replace(change, labels=tuple(labels))
