"""Grouping delayed jobs by forge and by what holds them up, so that each group gets one remedy."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from coralbot.operations.status import JobStatus

# A job keeps only the text of its error. The first pattern that matches decides.
_PATTERNS = {
    "disk": r"^the disk cannot be written",
    "credentials": r"got 401 from|Check the token's expiry|fine-grained GitLab token",
    "rate limit": r"got 429 from|rate limit|is limiting|quota|as many writes as",
    "outage": r"got 5\d\d from|timed out on",
    "unreachable": r"no answer|certificate|not Git(Hub|Lab)'s|was redirected",
}


@dataclass(frozen=True)
class Delay:
    """One kind of trouble on one forge, with the oldest job that it delays."""

    forge: str
    kind: str
    job: JobStatus


def delays_of(jobs: Iterable[JobStatus]) -> list[Delay]:
    oldest: dict[tuple[str, str], JobStatus] = {}
    for job in jobs:
        kinds = (kind for kind, pattern in _PATTERNS.items() if re.search(pattern, job.cause or ""))
        oldest.setdefault((job.tenant.partition("-")[0], next(kinds, "other")), job)
    return [Delay(forge, kind, job) for (forge, kind), job in oldest.items()]
