"""The `people` commands, which export, erase and link one person's data."""

import os
import time
from pathlib import Path

import click

from coralbot.cli.data import existing_folder
from coralbot.cli.options import data_option, echo_json, echo_progress, json_option
from coralbot.config import load_local_settings
from coralbot.domain import UserError
from coralbot.domain.accounts import Group
from coralbot.operations.people.directory import (
    Directory,
    UnknownPerson,
    address_of,
    identity_lines,
    label_of,
    link_identities,
    redraw,
    subject_of,
    unlink_identity,
)
from coralbot.operations.people.erasing import (
    ErasurePlan,
    erase_marked,
    erasures_of,
    mark,
    plan_erasure,
    remove_marker,
)
from coralbot.operations.people.exporting import export_of
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.maintenance import database_files, refuse_newer_databases
from coralbot.storage.people_file import PeopleFile

MAX_NAMES_SHOWN = 10


@click.group(epilog="\b\nExample:\n  coralbot people export dev-1")
@data_option
def people(data: Path) -> None:
    """Export, erase and link people's data, in all tenants.

    Name a person by any login that they have had, in any letter case, or by a git address. Where that could
    mean several people, write HOST:LOGIN or HOST#ID.
    """


@people.command(epilog="\b\nExample:\n  coralbot people export dev-1 > dev-1.json")
@click.argument("login")
@data_option
@click.option("--json", is_flag=True, expose_value=False, help="Changes nothing: the result is always JSON.")
def export(login: str, data: Path) -> None:
    """Print all that is held on one person, as JSON."""

    folder = _writable_folder(data)
    directory = Directory(folder)
    try:
        identities = directory.find(login)
    except UnknownPerson:
        entries = PeopleFile(data).entries
        if not erasures_of(login, entries):
            raise
        unfinished = "The erasure is unfinished: run `coralbot people reapply`."
        detail = unfinished if entries.is_unfinished else "Only a salted marker is held."
        raise UserError(f"{login} was erased. {detail}") from None
    subject = subject_of(identities, directory, folder, is_every_use=False)
    echo_json(export_of(subject, folder, int(time.time())))


@people.command(
    epilog="\b\nExample:\n  coralbot people erase dev-1\n  coralbot people erase github.com:dev-1 --yes"
)
@click.argument("logins", metavar="LOGIN...", nargs=-1, required=True)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.option("--every-use", is_flag=True, help="Blank a login in all texts, even if it is an ordinary word.")
@click.option("--unseen", is_flag=True, help="Accept a login that has no history here, and keep it out.")
@data_option
@json_option
def erase(
    logins: tuple[str, ...], yes: bool, every_use: bool, unseen: bool, data: Path, as_json: bool
) -> None:
    """Remove all that is held on a person, and keep them out.

    Label models that knew them are deleted, as are models from `train --recipe published`. A default
    reviewer model holds nothing about anyone, and stays. The command can run while the bot does, and again
    if it was interrupted.
    """

    folder = _writable_folder(data)
    scheduler = _scheduler(folder)
    plan = plan_erasure(folder, logins, every_use, unseen)
    echo_progress(_describe_plan(plan))
    if not yes:
        click.confirm("This cannot be undone. Continue?", abort=True, err=True)
    mark(folder, plan, every_use, int(time.time()))
    _erase_and_report(folder, scheduler, as_json)


@people.command(epilog="\b\nExample:\n  coralbot people reapply")
@data_option
@json_option
def reapply(data: Path, as_json: bool) -> None:
    """Run every erasure again, as after a restore or a crash."""

    folder = _writable_folder(data)
    if not PeopleFile(data).erased and not PeopleFile(data).entries.is_unfinished:
        raise UserError("Nobody has been erased here.")
    _erase_and_report(folder, _scheduler(folder), as_json)


@people.command(epilog="\b\nExample:\n  coralbot people allow dev-1")
@click.argument("login")
@data_option
def allow(login: str, data: Path) -> None:
    """Let an erased person be recorded and named again."""

    remove_marker(_writable_folder(data), login)
    click.echo("The marker is removed. Their past comes back only with a new backfill or import.")


@people.command(epilog="\b\nExample:\n  coralbot people link github.com:dev-1 dev-1@example.com")
@click.argument("logins", metavar="LOGIN LOGIN...", nargs=-1, required=True)
@data_option
@json_option
def link(logins: tuple[str, ...], data: Path, as_json: bool) -> None:
    """Join one person's accounts, logins and git addresses."""

    folder = _writable_folder(data)
    _apply_links_and_report("linked", link_identities(folder, logins), folder, as_json)


@people.command(epilog="\b\nExample:\n  coralbot people unlink dev-1@example.com")
@click.argument("login")
@data_option
@json_option
def unlink(login: str, data: Path, as_json: bool) -> None:
    """Take one identity out of its link. It gets its own history back."""

    folder = _writable_folder(data)
    _apply_links_and_report("unlinked", unlink_identity(folder, login), folder, as_json)


@people.command("list", epilog="\b\nExample:\n  coralbot people list")
@data_option
@json_option
def list_people(data: Path, as_json: bool) -> None:
    """Show the links, and how many people have been erased."""

    entries = PeopleFile(_writable_folder(data).root).entries
    if as_json:
        links = [[{"address": address_of(one), "login": one.login} for one in each] for each in entries.links]
        echo_json({"links": links, "erased": len(entries.erasures), "is_unfinished": entries.is_unfinished})
        return
    click.echo("\n".join(" = ".join(map(label_of, group)) for group in entries.links) or "Nobody is linked.")
    click.echo(f"People erased: {len(entries.erasures):,}")
    if entries.is_unfinished:
        click.echo("An erasure is under way, or was interrupted. `coralbot people reapply` finishes it.")


def _writable_folder(data: Path) -> DataFolder:
    """Return the data folder, after checking that this user and this version may change it."""
    folder = existing_folder(data)
    # A people.json that the bot cannot read would block all its jobs.
    if (owner := database_files(folder)[0].stat().st_uid) != os.geteuid():
        raise UserError(f"The data in {data} belongs to the user with id {owner}. Run this as that user.")
    refuse_newer_databases(folder)
    return folder


def _scheduler(folder: DataFolder) -> TrainingScheduler:

    return TrainingScheduler(folder, load_local_settings(), time.time)


def _describe_plan(plan: ErasurePlan) -> str:

    lines = [f"{login} is marked as erased already. The erasure is run again." for login in plan.repeated]
    for subject in plan.subjects:
        lines += ["To be erased, as one person:", identity_lines(subject.identities)]
        lines += [
            f"{word!r} is an ordinary word here, so only @{word} is blanked in texts. --every-use blanks all."
            for word in subject.ordinary
        ]
    if plan.namesakes:
        lines += [f"Others with the same name stay, unless you name them too ({len(plan.namesakes):,}):"]
        lines += [identity_lines(plan.namesakes[:MAX_NAMES_SHOWN])]
    if plan.repositories:
        lines += [f"These repositories keep their names: {', '.join(plan.repositories[:MAX_NAMES_SHOWN])}."]
    return "\n".join(lines)


def _erase_and_report(folder: DataFolder, scheduler: TrainingScheduler, as_json: bool) -> None:

    outcome = erase_marked(folder, scheduler.request, echo_progress)
    if as_json:
        echo_json(vars(outcome))
        return
    click.echo(f"Erased. Records deleted or rewritten: {outcome.records:,}.")
    if outcome.retraining:
        names = ", ".join(map(folder.display_names().full, outcome.retraining))
        click.echo(f"Any models of {names} that hold people or text are deleted, and a training is queued.")
        click.echo(
            "Where the bot does not train by itself, run `coralbot train` and `coralbot train-labels`."
        )
    if outcome.other_files:
        click.echo(f"Not the bot's own, and left unread in {folder.root}: {', '.join(outcome.other_files)}.")
    click.echo("Backups, exports, logs and the comments on the forge stay as they are.")


def _apply_links_and_report(verb: str, group: Group, folder: DataFolder, as_json: bool) -> None:

    tenants = redraw(folder)
    if as_json:
        echo_json({verb: [address_of(person) for person in group], "tenants": tenants})
        return
    click.echo(f"{verb.capitalize()} {', '.join(map(label_of, group))}.")
    if tenants:
        names = ", ".join(map(folder.display_names().full, tenants))
        click.echo(f"The evidence in {names} follows at once, and Coral at its next training.")
