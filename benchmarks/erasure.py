"""Time the people commands on a HISTORY, and what erased and linked people add to each write."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from coralbot.bot.people import erasing, linking
from coralbot.bot.people.directory import Directory, address_of
from coralbot.bot.people.exporting import export_of
from coralbot.bot.people.subjects import subject_of
from coralbot.domain import Change
from coralbot.importers.history import read_history
from coralbot.storage.tenants import DataFolder

EVENTS = 500
FEW = 5


def timed(name: str, work: Callable[[], object]) -> None:
    wall, processor = time.perf_counter(), time.process_time()
    work()
    click.echo(f"{name}: {time.perf_counter() - wall:.2f} s, {time.process_time() - processor:.2f} s of CPU")


def write(data: DataFolder, tenant: str, changes: list[Change]) -> None:
    graph = data.tenant(tenant).graph
    timed(f"Import, {tenant}", lambda: graph.put_changes(changes[:-EVENTS]))
    timed(f"{EVENTS} events, {tenant}", lambda: [graph.put_changes([each]) for each in changes[-EVENTS:]])


def export(data: DataFolder, login: str) -> None:
    directory = Directory(data)
    export_of(subject_of(directory.find(login), directory, data, False), data, 0)


def erase(data: DataFolder, logins: list[str]) -> None:
    erasing.mark(data, erasing.plan_erasure(data, logins, False, False), False, 0)
    erasing.carry_out(data, retrain=lambda *_: None, announce=lambda _: None)


@click.command(help=__doc__)
@click.argument("history", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(history: Path) -> None:
    changes = sorted(read_history(history), key=lambda change: change.created_at)
    acts = Counter(address_of(person) for change in changes for person in set(change.people))
    (busiest, most), *others = acts.most_common()
    middling = [login for login, _ in others[50:]]
    click.echo(f"{len(changes):,} changes. The busiest person is in {most:,}.")
    with TemporaryDirectory() as folder:
        data = DataFolder(Path(folder))
        write(data, "nobody-erased", changes)
        timed("Export the busiest", lambda: export(data, busiest))
        timed(f"Erase one who is in {acts[middling[0]]:,}", lambda: erase(data, middling[:1]))
        timed("Erase the busiest", lambda: erase(data, [busiest]))
    with TemporaryDirectory() as folder:
        data = DataFolder(Path(folder))
        data.tenant("first").graph.put_changes(changes)
        erase(data, middling[:FEW])
        timed(f"Link {FEW}", lambda: (linking.link(data, middling[FEW : 2 * FEW]), linking.redraw(data)))
        write(data, f"{FEW}-erased-{FEW}-linked", changes)


if __name__ == "__main__":
    main()
