"""How long each page of the status page takes on a small and on a large generated data folder.

Most changes are filler rows with no edges: the page only counts changes and looks up their titles.
"""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import msgspec
from pydantic import SecretStr

from benchmarks.figures import Figure, echo_figures
from benchmarks.inputs import tiny_option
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
MAX_MILLISECONDS = 100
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


class Size(NamedTuple):
    changes: int
    decisions: int
    jobs: int


SMALL, LARGE = Size(1_000, 100, 20), Size(1_000_000, 100_000, 20_000)


def fill_queue(data, size, now):
    queue = Queue.open(data)
    with queue.atomically():
        queue.tenants.put(WatchedTenant(TENANT, TenantStatus.ACTIVE))
        for repo in REPOS:
            queue.repos.put(WatchedRepo(RepoListing(repo, TENANT), now, now))
            queue.backfills.put(
                TENANT, BackfillProgress(repo, now, imported=size.changes // len(REPOS), is_done=True)
            )
        for number in range(size.jobs):
            queue.jobs.add(Event(TENANT, SubjectKind.CHANGE, REPOS[number % len(REPOS)], number), now)


def fill_graph(data, size):
    graph = data.tenant(TENANT).graph
    graph.put_changes(replace(change, repo=REPOS[1]) for change in generate_history(100))
    graph.db.execute(
        """WITH RECURSIVE filler(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM filler WHERE n < ?)
           INSERT INTO changes (node, created_at, sentences, record)
           SELECT n + 1000000, n, x'', '{}' FROM filler""",
        [size.changes - graph.count_changes()],
    )


def fill_decisions(data, size, now):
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
                for n in range(size.decisions)
            ),
        )


def time_page(client, page):
    started = time.process_time()
    reply = client.get(f"/status/{page}", headers={"Authorization": f"Bearer {TOKEN}"})
    assert reply.status_code == 200, reply.text
    return 1_000 * (time.process_time() - started)


def client_for(data):
    return create_app(Settings(operations=OperationsSettings(token=SecretStr(TOKEN))), data).test_client()


def measure(size):
    with tempfile.TemporaryDirectory() as folder:
        data, now = DataFolder(Path(folder) / "data"), int(time.time())
        fill_queue(data, size, now)
        fill_graph(data, size)
        fill_decisions(data, size, now)
        client = client_for(data)
        for page in PAGES:
            median = statistics.median(time_page(client, page) for _ in range(7))
            yield Figure(f"/status/{page}", median, "ms", at_most=MAX_MILLISECONDS)


@click.command(help=__doc__)
@tiny_option
def main(tiny):
    for size in [SMALL] if tiny else [SMALL, LARGE]:
        echo_figures(f"{size.changes:,} generated changes, CPU time", measure(size))


if __name__ == "__main__":
    main()
