"""Time the people commands on each HISTORY, and what erased and linked people add to each write.

With none, 13,000 changes are generated.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.figures import Figure, echo_figures, histories
from benchmarks.inputs import histories_argument
from coralbot.domain import Change
from coralbot.operations.people import erasing
from coralbot.operations.people.directory import Directory, address_of, link_identities, redraw, subject_of
from coralbot.operations.people.exporting import export_of
from coralbot.storage.data_folder import DataFolder

EVENTS = 500
FEW = 5


def timed(name: str, work: Callable[[], object]) -> Figure:
    started = time.process_time()
    work()
    return Figure(name, time.process_time() - started, "s of CPU")


def write(data: DataFolder, tenant: str, changes: list[Change]) -> Iterator[Figure]:
    graph = data.tenant(tenant).graph
    yield timed(f"Import, {tenant}", lambda: graph.put_changes(changes[:-EVENTS]))
    yield timed(
        f"{EVENTS} events, {tenant}", lambda: [graph.put_changes([each]) for each in changes[-EVENTS:]]
    )


def export(data: DataFolder, login: str) -> None:
    directory = Directory(data)
    export_of(subject_of(directory.find(login), directory, data, False), data, 0)


def erase(data: DataFolder, logins: list[str]) -> None:
    erasing.mark(data, erasing.plan_erasure(data, logins, False, False), False, 0)
    erasing.erase_marked(data, retrain=lambda *_: None, announce=lambda _: None)


def measure(changes: list[Change]) -> Iterator[Figure]:
    acts = Counter(address_of(person) for change in changes for person in set(change.people))
    (busiest, most), *others = acts.most_common()
    middling = [login for login, _ in others[50:]]
    with TemporaryDirectory() as folder:
        data = DataFolder(Path(folder))
        yield from write(data, "nobody-erased", changes)
        yield timed(f"Export the busiest, who is in {most:,}", lambda: export(data, busiest))
        yield timed(f"Erase one who is in {acts[middling[0]]:,}", lambda: erase(data, middling[:1]))
        yield timed("Erase the busiest", lambda: erase(data, [busiest]))
    with TemporaryDirectory() as folder:
        data = DataFolder(Path(folder))
        data.tenant("first").graph.put_changes(changes)
        erase(data, middling[:FEW])
        yield timed(f"Link {FEW}", lambda: (link_identities(data, middling[FEW : 2 * FEW]), redraw(data)))
        yield from write(data, f"{FEW}-erased-{FEW}-linked", changes)


@click.command(help=__doc__)
@histories_argument
def main(paths: tuple[Path, ...]) -> None:
    with TemporaryDirectory() as folder:
        for name, history in histories(paths, Path(folder)):
            echo_figures(name, measure(history))


if __name__ == "__main__":
    main()
