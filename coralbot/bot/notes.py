"""How a pull request's notes change what the graph stores: commands are dropped, and approvals added."""

import re
from collections.abc import Sequence
from dataclasses import replace

from coralbot.bot.commands.parsing import starts_with_command
from coralbot.domain import Change, Note, Review
from coralbot.domain.pulls import NoteKind
from coralbot.forges.content import prose_of

MAX_APPROVAL_CHARACTERS = 4_000
# A forge stores a review a moment apart from its comments.
SAME_SUBMISSION_SECONDS = 2

_APPROVAL = re.compile(
    r"""
      ^\ {0,3}/(?:lgtm|approve)(?:\ no-issue)?\s*$
    | ^\ {0,3}(?:@?[\w-]+:?\ )?r\+(?:\s|$)
    | ^\ {0,3}(?![\s>])(?:[^\n]{0,200}[.,!]\ )?[*_]{0,3}
      (?: lgtm(?![^\W_]|\s*\?)
        | (?:(?:code[\ -]review|tested)\ )?(?:re-?)?(?:ut|t|cr)?(?-i:ACK)
          (?=\ *$|[*_.,:!]|\ `?[0-9a-f]{7}|\ [(-]) )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_CANCELLATION = re.compile(
    r"^ {0,3}(?:/(?:lgtm|approve) cancel|(?:@?[\w-]+:? )?r-)\s*$", re.IGNORECASE | re.MULTILINE
)


def change_to_store(change: Change, notes: Sequence[Note]) -> Change:
    """The change as the graph should store it: commands left out, and approvals in comments as reviews."""
    by_peers = [note for note in notes if note.author and change.is_peer(note.author)]
    commands = [note for note in by_peers if starts_with_command(note.body)]
    return _with_approvals(_without_commands(change, commands) if commands else change, by_peers)


def _without_commands(change: Change, commands: Sequence[Note]) -> Change:
    """Drop commands. People give them on whichever page is open, so they show no knowledge of its files."""
    given = {(note.author.key, note.at, note.kind is NoteKind.DIFF) for note in commands if note.author}
    comments = tuple(each for each in change.comments if (each.user.key, each.at, each.inline) not in given)
    with_inline_comments = {comment.user.key for comment in comments if comment.inline}

    def only_holds_a_command(review: Review) -> bool:
        if review.state != "commented" or review.user.key in with_inline_comments:
            return False
        return any(
            note.author == review.user and abs(note.at - review.at) <= SAME_SUBMISSION_SECONDS
            for note in commands
        )

    reviews = tuple(review for review in change.reviews if not only_holds_a_command(review))
    return replace(change, comments=comments, reviews=reviews)


def _with_approvals(change: Change, notes: Sequence[Note]) -> Change:
    """Add a review for each member's approval in a comment, such as `/lgtm`. A cancelled one is dismissed."""
    approvers = {review.user.key for review in change.reviews if review.state == "approved"}
    added: dict[str, Review] = {}
    for note in sorted(notes, key=lambda note: note.at):
        if note.author is None or note.author.key in approvers:
            continue
        key = note.author.key
        if _is_approval(note):
            added[key] = Review(note.author, added[key].at if key in added else note.at, "approved")
        elif key in added and _CANCELLATION.search(note.body[:MAX_APPROVAL_CHARACTERS]):
            added[key] = replace(added[key], state="dismissed")
    reviews = [*change.reviews, *added.values()]
    if len(reviews) == len(change.reviews):
        return change
    return replace(change, reviews=tuple(sorted(reviews, key=lambda review: review.at)))


def _is_approval(note: Note) -> bool:
    # On a line of the diff, "ACK" acknowledges a remark.
    if note.is_by_outsider or note.kind is not NoteKind.CONVERSATION:
        return False
    return _APPROVAL.search(prose_of(note.body[:MAX_APPROVAL_CHARACTERS])) is not None
