"""A check's findings, and the checks that both forges share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from coralbot.config.operator import WatchingSettings
from coralbot.domain import ForgeKind
from coralbot.forges.errors import ForgeError, RateLimited
from coralbot.forges.http import Untrusted, seconds_ahead_of
from coralbot.setup.addresses import is_loopback

# GitHub refuses a token dated in its future, and the App's are backdated by this much.
MAX_SKEW_SECONDS = 60
MAX_POLL_SECONDS = 120


class Status(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "fail"
    SKIP = "skip"


@dataclass(frozen=True)
class Finding:
    """One entry of the doctor's report. `lines` are settings to paste."""

    check: str
    status: Status
    detail: str
    fix: str | None = None
    lines: str | None = None


@dataclass(frozen=True)
class Check:
    """A named check, which makes findings under its name."""

    name: str

    def ok(self, detail: str) -> Finding:
        return Finding(self.name, Status.OK, detail)

    def skip(self, why: str) -> Finding:
        return Finding(self.name, Status.SKIP, why)

    def warn(self, detail: str, fix: str) -> Finding:
        return Finding(self.name, Status.WARN, detail, fix)

    def fail(self, detail: str, fix: str) -> Finding:
        return Finding(self.name, Status.FAIL, detail, fix)

    def catch_forge_errors(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Yield the findings. A forge error fails this check alone, so the others still run."""
        try:
            yield from findings
        except RateLimited as limit:
            yield self.warn(f"{limit}.", f"Run this again in {limit.seconds:,.0f} seconds.")
        except ForgeError as error:
            yield self.fail(f"{error}.", "Check that the forge is up, and run this again.")


def check_connection(kind: ForgeKind, url: str, ca_file: Path | None) -> tuple[list[Finding], bool]:
    """Check TLS and the clock. Return the findings, and whether the forge is reachable."""
    tls, clock = Check(f"{kind} tls"), Check(f"{kind} clock")
    try:
        ahead = seconds_ahead_of(url, ca_file)
    except Untrusted as error:
        fix = f"If a private CA signed it, set {kind}.ca_file. Else check its expiry, and this clock."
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
    detail = f"The bot takes no webhooks, and polls every {watching.sweep_seconds:,} seconds."
    if watching.sweep_seconds > MAX_POLL_SECONDS:
        return check.warn(detail, "Set watching.sweep_seconds to 60, for comments to come sooner.")
    return check.ok(detail)


def delivery_fix(kind: ForgeKind, status: int) -> str:
    """Return the advice for a webhook that failed with this HTTP status, or with 0 for no reply."""
    if status == 401:
        fix = "Set both to one value" if kind is ForgeKind.GITHUB else "Run `coralbot setup gitlab` again"
        return f"The hook's secret is not the one that the running bot has. {fix}, and restart the bot."
    if status in (404, 405) or 300 <= status < 400:
        return f"The hook's URL must lead to /webhooks/{kind} with no redirect. Restart a bot that polled."
    if status == 413:
        return "Let the reverse proxy pass bodies of 25 MB."
    return "Start `coralbot serve`, and check DNS, the firewall, the reverse proxy and its certificate."
