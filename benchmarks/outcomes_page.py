"""How long the Outcomes page takes for a tenant with a thousand and with a million generated changes.

The rows are made in SQL. They have records, suggestions and groups, but no edges: the page reads none.
"""

import os
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.figures import Figure, echo_figures
from benchmarks.inputs import tiny_option
from benchmarks.status_page import LARGE, MAX_MILLISECONDS, REPOS, SMALL, TENANT, TOKEN, client_for, time_page
from coralbot.domain import DAY
from coralbot.domain.relations import NodeKind
from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import connect, transaction
from coralbot.storage.state import BotState
from coralbot.webhooks.status_page.outcomes import MAX_CHANGES_READ_AT_ONCE

RECENT_SECONDS = 84 * DAY
FIRST_NODE = 1_000_000


def fill(data, changes, recent, now):
    """Copy generated changes. `recent` of them are from the last twelve weeks, and are in the experiment."""
    graph = data.tenant(TENANT).graph
    history = generate_history(len(REPOS))
    graph.put_changes(replace(one, repo=repo, created_at=1) for one, repo in zip(history, REPOS, strict=True))
    with transaction(graph.db):
        graph.db.execute(
            "CREATE TEMP TABLE originals AS SELECT scope, record FROM changes JOIN nodes ON id = node"
        )
        graph.db.execute(
            """CREATE TEMP TABLE copies AS
               WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < :count)
               SELECT n + :first AS node, 1 + n % :repos AS original,
                      iif(n <= :recent, :now - n * :span / :recent, :now - 2 * :span - n * 100) AS at
               FROM copy""",
            {"count": changes - len(REPOS), "first": FIRST_NODE, "repos": len(REPOS)}
            | {"recent": recent, "now": now, "span": RECENT_SECONDS},
        )
        copies = "FROM copies CROSS JOIN originals ON originals.rowid = original"
        graph.db.execute(f"INSERT INTO nodes SELECT node, {NodeKind.CHANGE.value}, scope, node {copies}")
        # The old ones are never read, so they are left empty.
        graph.db.execute(
            f"""INSERT INTO changes (node, created_at, sentences, record)
                SELECT node, at, x'', iif(node > ?, '{{}}', json_replace(
                    record, '$.number', node, '$.created_at', at, '$.closed_at', at + 90000,
                    '$.reviews[0].at', at + node * 7919 % 80000, '$.reviews[1].at', at + 85000)) {copies}""",
            [FIRST_NODE + recent],
        )
    pulls = [(TENANT, one.repo.key, one.number, one.created_at) for one in graph.changes(limit=recent)]
    people = [person.key for person in history[-1].people[:2]]
    BotState.open(data)
    with transaction(db := connect(data.state_path)):
        db.conn.executemany("INSERT INTO assignments VALUES (?1, ?2, ?3, ?3 % 2, 0.5, ?4)", pulls)
        db.conn.executemany(
            """INSERT INTO named (tenant, repo, number, at, person, graph_key, is_shadow, is_listed)
               VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?3 % 2, 1)""",
            [(*pull, key) for pull in pulls for key in set(people)],
        )


def is_ready(client):
    reply = client.get("/status/outcomes", headers={"Authorization": f"Bearer {TOKEN}"})
    assert reply.status_code == 200, reply.text
    return "Refresh" not in reply.headers


def measure(changes, recent):
    with tempfile.TemporaryDirectory() as folder:
        data = DataFolder(Path(folder) / "data")
        fill(data, changes, recent, int(time.time()))
        client = client_for(data)
        first, before = time_page(client, "outcomes"), os.times()
        while not is_ready(client):
            time.sleep(1)
        child = os.times().children_user - before.children_user
        later = statistics.median(time_page(client, "outcomes") for _ in range(7))
    yield Figure("Outcomes: first view", first, "ms", at_most=MAX_MILLISECONDS)
    yield Figure("Outcomes: later views", later, "ms", at_most=MAX_MILLISECONDS)
    yield Figure("Outcomes: child process", child, "s")


@click.command(help=__doc__)
@tiny_option
def main(tiny):
    sizes = [(SMALL.changes, MAX_CHANGES_READ_AT_ONCE), (LARGE.changes, 40_000)]
    for changes, recent in sizes[:1] if tiny else sizes:
        echo_figures(f"{changes:,} generated changes, {recent:,} recent, CPU time", measure(changes, recent))


if __name__ == "__main__":
    main()
