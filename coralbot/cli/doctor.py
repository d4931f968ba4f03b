"""The `doctor` command: running the checks and printing their findings."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from coralbot.cli.group import unescaped_stdout
from coralbot.cli.options import data_option, echo_json, json_option
from coralbot.cli.setup import admin_token_option, with_token
from coralbot.doctor import run_checks
from coralbot.doctor.checks import Finding, Status
from coralbot.storage.data_folder import DataFolder

COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}
NAME_WIDTH = 20


@click.command(epilog="\b\nExample:\n  coralbot doctor")
@admin_token_option
@data_option
@json_option
def doctor(admin_token_file: Path | None, data: Path, as_json: bool) -> None:
    """Check the installation, and say how to fix what is wrong.

    It checks settings, TLS, the clock, credentials, permissions, hook delivery, disk, databases, models and
    the worker, and changes nothing. The exit status is 1 if a check fails. A warning leaves it at 0.
    """

    findings = []
    for finding in run_checks(DataFolder(data), lambda access: with_token(access, admin_token_file)):
        findings.append(finding)
        if not as_json:
            _show(finding)
    counts = Counter(finding.status for finding in findings)
    if as_json:
        echo_json({"ok": not counts[Status.FAIL], "checks": [asdict(finding) for finding in findings]})
    else:
        click.echo(f"\nFailures: {counts[Status.FAIL]}. Warnings: {counts[Status.WARN]}.")
    if counts[Status.FAIL]:
        raise click.exceptions.Exit(1)


def _show(finding: Finding) -> None:
    status = click.style(f"{finding.status:<6}", fg=COLOURS[finding.status])
    click.echo(status, file=unescaped_stdout(), nl=False)
    text = finding.detail + (f"\nFix: {finding.fix}" if finding.fix else "")
    click.echo(f"{finding.check:<{NAME_WIDTH}}" + text.replace("\n", "\n" + " " * (6 + NAME_WIDTH)))
    if finding.lines:
        # With no indent, so that they can be pasted as they are.
        click.echo(f"\n{finding.lines}")
