"""How long each page of the status page takes on a large, generated data folder.

Most changes are filler rows with no edges: the page only counts changes and looks up their titles.
"""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import msgspec
from pydantic import SecretStr

from benchmarks.figures import Figure, echo_figures
from coralbot.config import Settings
from coralbot.config.operator import OperationsSettings
from coralbot.domain import Event, Repo, SubjectKind
from coralbot.domain.state import CandidateRecord, Decision
from coralbot.domain.sync import RepoListing, TenantStatus
from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import connect, transaction
from coralbot.storage.queue import Queue
from coralbot.storage.queue.repositories import BackfillProgress, WatchedRepo, WatchedTenant
from coralbot.storage.state import BotState
from coralbot.webhooks.app import create_app

TENANT, TOKEN = "github-1", "a-token-for-the-benchmark"
REPOS = [Repo(f"example/service-{number}", "forge.example", number) for number in range(332)]
CHANGES, DECISIONS, JOBS = 1_000_000, 100_000, 20_000
PAGES = [
    "",
    "repositories",
    "queue",
    "suggestions",
    "suggestions?show=quiet",
    "pull?repo=forge.example%231&number=1",
    "models",
    "survey",
]


def fill_queue(data, now):
    queue = Queue.open(data)
    with queue.atomically():
        queue.tenants.put(WatchedTenant(TENANT, TenantStatus.ACTIVE))
        for repo in REPOS:
            queue.repos.put(WatchedRepo(RepoListing(repo, TENANT), now, now))
            queue.backfills.put(
                TENANT, BackfillProgress(repo, now, imported=CHANGES // len(REPOS), is_done=True)
            )
        for number in range(JOBS):
            queue.jobs.add(Event(TENANT, SubjectKind.CHANGE, REPOS[number % len(REPOS)], number), now)


def fill_graph(data):
    graph = data.tenant(TENANT).graph
    graph.put_changes(replace(change, repo=REPOS[1]) for change in generate_history(100))
    graph.db.execute(
        """WITH RECURSIVE filler(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM filler WHERE n < ?)
           INSERT INTO changes (node, created_at, sentences, record)
           SELECT n + 1000000, n, x'', '{}' FROM filler""",
        [CHANGES - graph.count_changes()],
    )


def fill_decisions(data, now):
    """Every pull request has a comment, so the search for quiet ones finds none and reads the most."""
    BotState.open(data)
    people = [
        CandidateRecord(f"#{n}", f"dev-{n}", 0.3, "reviewed 5 changes under src/auth") for n in range(12)
    ]
    decision = Decision(now, "", named=people[:3], dropped=people[3:], comment="x" * 700)
    record, db = msgspec.json.encode(decision).decode(), connect(data.root / "coralbot.db")
    with transaction(db):
        db.conn.executemany(
            "INSERT INTO decisions (tenant, repo, number, at, has_comment, record) VALUES (?, ?, ?, ?, ?, ?)",
            (
                (TENANT, REPOS[n // 3 % len(REPOS)].key, n // 3, now, n % 3 == 0, record)
                for n in range(DECISIONS)
            ),
        )


def time_page(client, page):
    started = time.process_time()
    reply = client.get(f"/status/{page}", headers={"Authorization": f"Bearer {TOKEN}"})
    assert reply.status_code == 200, reply.text
    return 1_000 * (time.process_time() - started)


@click.command(help=__doc__)
def main():
    with tempfile.TemporaryDirectory() as folder:
        data, now = DataFolder(Path(folder) / "data"), int(time.time())
        fill_queue(data, now)
        fill_graph(data)
        fill_decisions(data, now)
        settings = Settings(operations=OperationsSettings(token=SecretStr(TOKEN)))
        client = create_app(settings, data).test_client()
        medians = {page: statistics.median(time_page(client, page) for _ in range(7)) for page in PAGES}
    echo_figures("generated, CPU time", (Figure(f"/status/{page}", ms, "ms") for page, ms in medians.items()))


if __name__ == "__main__":
    main()
