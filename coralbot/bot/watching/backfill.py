"""Importing a repository's history, a page at a time. It only reads, so it can never comment."""

from dataclasses import dataclass, replace

from coralbot.domain import Repo, Timestamp
from coralbot.domain.watching import HistoryPage
from coralbot.forges.protocol import Archive, ForgeError
from coralbot.storage.queue.backfills import Backfills, Progress
from coralbot.storage.tenants import Tenant


@dataclass(frozen=True)
class Backfill:
    """One repository's import into one tenant."""

    archive: Archive
    repo: Repo
    tenant: Tenant
    backfills: Backfills

    def progress(self, now: Timestamp) -> Progress:
        stored = self.backfills.get(self.tenant.name, self.repo)
        return replace(stored, repo=self.repo) if stored else Progress(self.repo, now)

    def step(self, now: Timestamp) -> Progress:
        """The cursor moves only once its page is in the graph, so a kill costs one page at most."""
        progress = self.progress(now)
        if progress.is_done:
            return progress
        page = self.import_page(progress.cursor)
        progress = replace(
            progress,
            cursor=page.cursor,
            imported=progress.imported + len(page.changes),
            total=page.total if progress.total is None else progress.total,
            is_done=page.cursor is None,
        )
        self.backfills.put(self.tenant.name, progress)
        return progress

    def import_page(self, cursor: str | None) -> HistoryPage:
        page = self.archive.history(self.repo, cursor)
        if cursor is not None and page.cursor == cursor:
            raise ForgeError(f"The history of {self.repo.name} leads back to the same page")
        self.tenant.graph.put_changes(page.changes)
        self.tenant.graph.put_work_items(page.work_items)
        return page
