"""A check's findings, and the checks that both forges share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from coralbot.config.instance import WatchingSettings
from coralbot.domain import ForgeKind
from coralbot.forges.http import Untrusted, seconds_ahead_of
from coralbot.forges.protocol import ForgeError, RateLimited
from coralbot.setup.addresses import is_loopback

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


# GitHub refuses a token dated in its future, and the App's are backdated by this much.
MAX_SKEW_SECONDS = 60
MAX_POLL_SECONDS = 120


def check_connection(kind: ForgeKind, url: str, ca_file: Path | None) -> tuple[list[Finding], bool]:
    """Also says whether the forge can be asked anything more."""
    tls, clock = Check(f"{kind} tls"), Check(f"{kind} clock")
    try:
        ahead = seconds_ahead_of(url, ca_file)
    except Untrusted as error:
        fix = f"If a private authority signed it, set {kind}.ca_file. Else check its expiry, and this clock."
        return [tls.fail(f"{error}.", fix)], False
    except ForgeError as error:
        fix = f"Check the address in the {kind} settings, and this machine's DNS, firewall and proxy."
        return [Check(f"{kind} connection").fail(f"{error}.", fix)], False
    if url.startswith("https:"):
        found = [tls.ok(f"The certificate of {url} is trusted.")]
    elif is_loopback(url):
        found = [tls.skip("The forge is on this machine, over plain HTTP.")]
    else:
        found = [tls.warn(f"Tokens travel to {url} unencrypted.", "Use its https:// address.")]
    if ahead is None:
        return [*found, clock.skip("The forge's reply has no date.")], True
    if abs(ahead) <= MAX_SKEW_SECONDS:
        return [*found, clock.ok("It is within a minute of the forge's.")], True
    skew = f"It is {abs(ahead):,.0f} seconds {'ahead of' if ahead > 0 else 'behind'} the forge's."
    return [*found, clock.fail(skew, "Synchronise it, as with `timedatectl set-ntp true`.")], True


def check_polling(check: Check, watching: WatchingSettings) -> Finding:
    pace = f"The bot takes no webhooks, and polls every {watching.sweep_seconds:,} seconds."
    if watching.sweep_seconds > MAX_POLL_SECONDS:
        return check.warn(pace, "Set watching.sweep_seconds to 60, for comments to come sooner.")
    return check.ok(pace)


def delivery_fix(kind: ForgeKind, status: int) -> str:
    """A status of 0 stands for no reply."""
    if status == 401:
        again = "Run `coralbot setup gitlab` again" if kind is ForgeKind.GITLAB else "Set both to one value"
        return f"The hook's secret is not the one that the running bot has. {again}, and restart the bot."
    if status in (404, 405) or 300 <= status < 400:
        return f"The hook's URL must lead to /webhooks/{kind} with no redirect. Restart a bot that polled."
    if status == 413:
        return "Let the reverse proxy pass bodies of 25 MB."
    return "Start `coralbot serve`, and check DNS, the firewall, the reverse proxy and its certificate."
