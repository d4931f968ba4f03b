"""What a check finds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from coralbot.forges.protocol import ForgeError, RateLimited

MAX_NAMED = 5


class Status(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "fail"
    SKIP = "skip"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class Check:
    name: str

    def ok(self, detail: str) -> Finding:
        return Finding(self.name, Status.OK, detail)

    def skip(self, why: str) -> Finding:
        return Finding(self.name, Status.SKIP, why)

    def warn(self, detail: str, fix: str) -> Finding:
        return Finding(self.name, Status.WARN, detail, fix)

    def fail(self, detail: str, fix: str) -> Finding:
        return Finding(self.name, Status.FAIL, detail, fix)

    def asking(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """A forge that fails midway fails this check, and the others still run."""
        try:
            yield from findings
        except RateLimited as limit:
            yield self.warn(f"{limit}.", f"Run this again in {limit.seconds:,.0f} seconds.")
        except ForgeError as error:
            yield self.fail(f"{error}.", "Check that the forge is up, and run this again.")


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMED:,} more" if names[MAX_NAMED:] else ""
    return ", ".join(names[:MAX_NAMED]) + more
