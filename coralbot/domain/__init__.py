"""The project's vocabulary: frozen values, and the rules that turn them into a graph."""

from coralbot.domain.decisions import Exclusion, SelectedReviewer, SkipReason
from coralbot.domain.events import Delivery, Event, ForgeKind, Intent, SubjectKind
from coralbot.domain.pulls import Access, Account, LabelEdit, Note, PullRequest
from coralbot.domain.values import (
    DAY,
    HOUR,
    LATEST_TIME,
    Change,
    Comment,
    Label,
    Participant,
    Person,
    Repo,
    Request,
    Review,
    Suggestion,
    Timestamp,
    UserError,
    WorkItem,
)

__all__ = [
    "DAY",
    "HOUR",
    "LATEST_TIME",
    "Access",
    "Account",
    "Change",
    "Comment",
    "Delivery",
    "Event",
    "Exclusion",
    "ForgeKind",
    "Intent",
    "Label",
    "LabelEdit",
    "Note",
    "Participant",
    "Person",
    "PullRequest",
    "Repo",
    "Request",
    "Review",
    "SelectedReviewer",
    "SkipReason",
    "SubjectKind",
    "Suggestion",
    "Timestamp",
    "UserError",
    "WorkItem",
]
