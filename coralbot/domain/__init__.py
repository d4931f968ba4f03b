"""The project's vocabulary: frozen values, and the rules that turn them into a graph."""

from coralbot.domain.errors import UserError
from coralbot.domain.events import (
    Account,
    Event,
    Intent,
    LabelEdit,
    Nominee,
    Note,
    Plan,
    PullRequest,
    Quiet,
    SubjectKind,
)
from coralbot.domain.values import (
    DAY,
    LATEST_TIME,
    Change,
    Comment,
    Label,
    Person,
    Repo,
    Review,
    Suggestion,
    Timestamp,
    WorkItem,
)

__all__ = [
    "DAY",
    "LATEST_TIME",
    "Account",
    "Change",
    "Comment",
    "Event",
    "Intent",
    "Label",
    "LabelEdit",
    "Nominee",
    "Note",
    "Person",
    "Plan",
    "PullRequest",
    "Quiet",
    "Repo",
    "Review",
    "SubjectKind",
    "Suggestion",
    "Timestamp",
    "UserError",
    "WorkItem",
]
