"""Importing a repository's history, a page at a time. It only reads, so it can never comment."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from time import sleep
from typing import TypeVar

from coralbot.bot.commands.running import store_past_preferences
from coralbot.bot.label_events import read_labels, with_own_labels_marked
from coralbot.bot.notes import change_to_store
from coralbot.bot.sync.sweep import BACKFILL_VERSION, OVERLAP_SECONDS
from coralbot.domain import Change, Note, Repo, Timestamp
from coralbot.domain.sync import Gap, HistoryPage
from coralbot.forges.errors import ForgeError, RateLimited, Refused
from coralbot.forges.http import batches
from coralbot.forges.protocol import Archive
from coralbot.storage.data_folder import Tenant
from coralbot.storage.queue.repositories import BackfillProgress, Backfills
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

RETRY_SECONDS = (2, 8, 30)
# Filling gaps may cost one request for this many pull requests, and a few however small the history is.
CHANGES_PER_GAP_REQUEST = 3
MIN_GAP_REQUESTS = 30
MAX_GAP_REQUESTS = 3_500
GAPS_PER_STEP = 20

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Backfill:
    """One repository's import into one tenant."""

    archive: Archive
    repo: Repo
    tenant: Tenant
    backfills: Backfills
    state: BotState

    def progress(self, now: Timestamp) -> BackfillProgress:
        stored = self.backfills.get(self.tenant.name, self.repo)
        graph_id = self.tenant.graph.id
        if stored is None or stored.is_lost_from(graph_id):
            stored = BackfillProgress(self.repo, now)
        return replace(stored, repo=self.repo, graph_id=graph_id)

    def step(self, now: Timestamp) -> BackfillProgress:
        """Import the next page, or after the last fill some gaps. A crash repeats one step at most."""
        progress = self.progress(now)
        if progress.is_done:
            return progress
        if progress.cursor is None and progress.gaps:
            self._fill(progress.gaps[:GAPS_PER_STEP])
            gaps = progress.gaps[GAPS_PER_STEP:]
            progress = replace(progress, gaps=gaps, is_done=not gaps)
        else:
            if not progress.has_begun:
                # Their ids show a later rename, which the imported names do not.
                with suppress(Refused):
                    read_labels(self.archive, self.tenant.graph, self.repo, now)
            progress = self._after_next_page(progress)
        self.backfills.put(self.tenant.name, progress)
        return progress

    def _after_next_page(self, progress: BackfillProgress) -> BackfillProgress:
        page = self._import_page(progress.cursor)
        # GitLab gives no total above 10,000.
        gaps = _affordable([*progress.gaps, *page.gaps], page.total)
        return replace(
            progress,
            gaps=gaps,
            cursor=page.cursor,
            imported=progress.imported + len(page.changes),
            total=page.total if progress.total is None else progress.total,
            is_done=page.cursor is None and not gaps,
            has_placeholders=progress.has_placeholders or page.has_placeholders,
            version=progress.version if progress.has_begun else BACKFILL_VERSION,
        )

    def _fill(self, gaps: Sequence[Gap]) -> None:
        stored = ((self.tenant.graph.change_without_rules(self.repo, gap.number), gap) for gap in gaps)
        if wanted := [(change, gap) for change, gap in stored if change]:
            self._put(self.archive.filled(self.repo, wanted), {})

    def _put(self, changes: Sequence[Change], notes: Mapping[int, Sequence[Note]]) -> None:
        self.tenant.graph.put_changes([self._to_store(each, notes.get(each.number, ())) for each in changes])

    def _to_store(self, change: Change, notes: Sequence[Note]) -> Change:
        """Mark the bot's own labels, and the reviews that it prompted."""
        named_at = self.state.suggestions.named_on(PullKey.of(self.tenant.name, change))
        marked = with_own_labels_marked(change, notes, self.archive.own_login)
        return change_to_store(marked, notes).with_prompted(named_at)

    def catch_up(self, now: Timestamp) -> int:
        """Fetch what has changed since a finished import began, and return the number of changes."""
        progress = self.progress(now)
        stored = {
            update: self.tenant.graph.change(self.repo, update.number)
            for update in self.archive.updated_since(self.repo, progress.started_at - OVERLAP_SECONDS)
            if update.is_change
        }
        changed = {
            update.number: update.created_at
            for update, change in stored.items()
            if change is None or update.updated_at > min(change.updated_at or 0, progress.started_at - 1)
        }
        read: set[int] = set()
        for number in sorted(changed, key=changed.__getitem__, reverse=True):
            if number not in read:
                read |= self._import_around(number, changed)
        imported = progress.imported + list(stored.values()).count(None)
        self.backfills.put(self.tenant.name, replace(progress, started_at=now, imported=imported))
        return len(changed)

    def _import_around(self, number: int, changed: Mapping[int, Timestamp]) -> set[int]:
        """Import pages until one holds this pull request, and return the numbers that were read."""
        created_at = changed[number]
        cursor, read = self.backfills.cursor_for(self.tenant.name, self.repo, created_at), set()
        while True:
            page = self._import_page(cursor)
            for gaps in batches([gap for gap in page.gaps if gap.number in changed], GAPS_PER_STEP):
                self._fill(gaps)
            read |= {change.number for change in page.changes}
            is_past_it = any(change.created_at < created_at for change in page.changes)
            if number in read or is_past_it or (cursor := page.cursor) is None:
                return read

    def _import_page(self, cursor: str | None) -> HistoryPage:
        page = self.archive.history(self.repo, cursor)
        if cursor is not None and page.cursor == cursor:
            raise ForgeError(f"The history of {self.repo.name} leads back to the same page")
        store_past_preferences(self.state, [note for notes in page.notes.values() for note in notes])
        self._put(page.changes, page.notes)
        self.tenant.graph.put_work_items(page.work_items)
        if page.cursor and page.changes:
            oldest = min(change.created_at for change in page.changes)
            self.backfills.put_bookmark(self.tenant.name, self.repo, oldest, page.cursor)
        return page


def _affordable(gaps: Sequence[Gap], total: int | None) -> tuple[Gap, ...]:
    """Return the newest gaps that are worth filling in a history of this size."""
    share = MAX_GAP_REQUESTS if total is None else total // CHANGES_PER_GAP_REQUEST
    budget = min(max(share, MIN_GAP_REQUESTS), MAX_GAP_REQUESTS)
    costs = accumulate(gap.requests for gap in gaps)
    return tuple(gap for gap, cost in zip(gaps, costs, strict=True) if cost <= budget)


def with_retries(call: Callable[[], _Result], report: Callable[[str], object]) -> _Result:
    """Call a forge, waiting out rate limits and retrying passing errors. Each wait is reported."""
    waits = iter(RETRY_SECONDS)
    while True:
        try:
            return call()
        except Refused:
            raise
        except RateLimited as limit:
            wait = max(limit.seconds, 1)
            until = time.strftime("%H:%M:%S", time.localtime(time.time() + wait))
            report(
                f"Waiting for the rate limit until {until}. It is safe to stop, and to run this again later."
            )
        except ForgeError as error:
            if not (wait := next(waits, 0)):
                raise
            report(f"{error}. Trying again in {wait} s.")
        sleep(wait)
