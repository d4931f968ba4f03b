"""The `suggest` command: ranking reviewers for a described change, or for the current branch of a clone."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import click

from coralbot.cli.data import apply_rules, with_current_rules
from coralbot.cli.options import common_options, echo_json, echo_progress, is_given
from coralbot.domain import Change, Person, Repo, Suggestion, UserError, WorkItem
from coralbot.domain.choice import Choice
from coralbot.domain.text import printable, short_list
from coralbot.importers.git import read_branch
from coralbot.importers.git.branch import configured_user, read_base
from coralbot.importers.git.clone import Clone
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import Recommender, ranking_from
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import newest_event

MAX_CLONE_CHANGES = 3_000
MAX_COUNT = 20
MAX_FILES_SHOWN = 3


@click.command(
    epilog="\b\nExample:\n  coralbot suggest\n"
    "  coralbot suggest --author dev-4 --title 'Cache tokens' --file auth/tokens.py"
)
@click.option("--repo", help="The repository. Needed only where there are several.")
@click.option("--author", help="The author's login, or their email address or name in a git history.")
@click.option("--title", default="", help="The change's title.")
@click.option("--body", default="", help="Its description.")
@click.option("--file", "files", multiple=True, metavar="PATH", help="A changed file. May be repeated.")
@click.option("--work-item", "items", multiple=True, metavar="KEY", help="A linked issue. May be repeated.")
@click.option("--base", metavar="BRANCH", help="In a git clone, the branch that the work will merge into.")
@click.option(
    "--count", type=click.IntRange(1, MAX_COUNT), default=3, show_default=True, help="How many to name."
)
@common_options
def suggest(
    repo: str | None,
    author: str | None,
    title: str,
    body: str,
    files: tuple[str, ...],
    items: tuple[str, ...],
    base: str | None,
    count: int,
    data: Path,
    tenant: str | None,
    as_json: bool,
) -> None:
    """Suggest reviewers for a change.

    Describe the change with the options to rank from the imported history. In a git clone, it ranks from the
    clone's own history if nothing is imported, and for the current branch if no change is described.
    """
    if not (repo or author or title or body or files or items):
        change, history = read_branch(Path.cwd(), MAX_CLONE_CHANGES, base)
        _print(_suggest_untrained(_graph_of(history), change, count), as_json)
        return

    def described_change(graph: Graph, paths: Iterable[str], default_author: Person | None = None) -> Change:
        where = _repo(graph, repo)
        return Change(
            repo=where,
            number=-1,
            created_at=newest_event(graph) + 1,
            title=title,
            body=body,
            author=_author(graph, author) if author else default_author,
            files=tuple(map(_repo_path, paths)),
            work_items=tuple(WorkItem(where.qualified(key)) for key in items),
        )

    folder = DataFolder(data)
    if tenant or folder.tenant_names():
        if base:
            raise click.UsageError(
                "--base is for a clone's own history, so it cannot go with an imported one."
            )
        chosen = with_current_rules(folder.existing_tenant(tenant))
        change = described_change(chosen.graph, files)
        ranking = Recommender(chosen).rank(change, change.created_at, MAX_COUNT)
        _print(ranking.choose(count, change.author), as_json)
    elif clone := _clone_to_use():
        echo_progress(f"There is no history in {data}, so this comes from the clone {clone.root}.")
        graph = _graph_of(read_base(clone, MAX_CLONE_CHANGES, base))
        change = described_change(graph, [_from_root(clone, path) for path in files], configured_user(clone))
        _print(_suggest_untrained(graph, change, count), as_json)
    else:
        echo_progress(f"There is no history in {data}. Add some with `coralbot import PATH`.")
        _print([], as_json)


def _graph_of(history: list[Change]) -> Graph:

    graph = Graph.open()
    graph.put_changes(apply_rules(history))
    return graph


def _suggest_untrained(graph: Graph, change: Change, count: int) -> list[tuple[Suggestion, Choice]]:
    ranking = ranking_from(graph, Ranker(), change, change.created_at + 1, MAX_COUNT)
    return ranking.choose(count, change.author)


def _clone_to_use() -> Clone | None:
    """Return the clone around the current folder, unless it has no commits or --data is given."""

    context = click.get_current_context()
    if is_given(context, "data") or is_given(context.find_root(), "data"):
        return None
    try:
        clone = Clone.containing(Path.cwd())
    except UserError:
        return None
    return clone if clone.resolve("HEAD") else None


def _from_root(clone: Clone, text: str) -> str:
    """Return the path from the clone's root, if it is absolute or names a file from the current folder."""
    path = Path(text).parent.resolve() / Path(text).name
    is_from_here = Path(text).is_absolute() or path.exists()
    return (
        path.relative_to(clone.root).as_posix() if is_from_here and path.is_relative_to(clone.root) else text
    )


def _repo(graph: Graph, name: str | None) -> Repo:
    repos = graph.nodes.identities(Repo)
    names = ", ".join(sorted({repo.name for repo in repos})[:20]) or "none"
    if name is None:
        if len(repos) > 1:
            raise UserError(f"There are several repositories. Choose one with --repo: {names}.")
        return repos[0] if repos else Repo("")
    found = [repo for repo in repos if repo.name.lower() == name.lower()]
    if not found:
        echo_progress(f"{name} has no history here, so this comes from the other repositories: {names}.")
    return found[0] if found else Repo(name)


def _repo_path(text: str) -> str:
    if Path(text).is_absolute():
        raise UserError(f"Give --file from the repository's root, not as the absolute path {text}.")
    return Path(text).as_posix()


def _author(graph: Graph, name: str) -> Person:
    wanted = name.removeprefix("@").lower()
    known = chain(graph.nodes.identities(Person), *graph.people_file.links.groups)
    found = [person for person in known if wanted in (person.login.lower(), person.name.lower())]
    logins = {person.login.lower() for person in found}
    if len(logins) > 1 and len(set(map(graph.nodes.find_identity, found))) > 1:
        raise UserError(
            f"Several people are called {name}. Use one of: {', '.join(person.login for person in found)}."
        )
    if not found:
        echo_progress(f"{name} has no history here, and is taken for a newcomer.")
    return found[0] if found else Person(wanted)


def _print(chosen: list[tuple[Suggestion, Choice]], as_json: bool) -> None:
    if as_json:
        rows = [
            {
                "login": suggestion.person.login,
                "probability": round(suggestion.probability, 4),
                "reason": suggestion.reason,
                "files": choice.files,
                "is_needed": choice.is_needed,
            }
            for suggestion, choice in chosen
        ]
        echo_json({"reviewers": rows})
        return
    if not chosen:
        click.echo("Nobody to suggest: the history holds no one but the author in its last year.")
    people = [suggestion.person for suggestion, _ in chosen]
    names = [f"{each.name} <{each.login}>" if each.name else each.login for each in people]
    is_divided = any(choice.is_needed for _, choice in chosen[1:])
    for name, (suggestion, choice) in zip(names, chosen, strict=True):
        line = f"{name:<{max(map(len, names))}}  {suggestion.probability:4.0%}  {suggestion.reason}"
        if is_divided:
            line += f" (for {short_list(choice.files, MAX_FILES_SHOWN)})"
        # Names and paths come from other people, and may hold control characters.
        click.echo(printable(line, "?"))
