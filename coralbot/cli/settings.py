"""The `settings` commands: checking settings files, and printing their schema and reference."""

from pathlib import Path

import click

from coralbot.cli.options import FILE, echo_json, echo_progress, json_option
from coralbot.config import SETTINGS_FILE, load_local_settings, load_settings
from coralbot.config.errors import format_problems
from coralbot.config.reference import generated_docs, operator_schema, reference_text, repository_schema
from coralbot.config.repo_file import SETTINGS_PATHS, InvalidRepoSettings, overruled, read_repo_settings
from coralbot.domain import ForgeKind, UserError


@click.group(epilog="\b\nExample:\n  coralbot settings check")
def settings() -> None:
    """Check settings files, and describe what they may hold."""


@settings.command(epilog="\b\nExample:\n  coralbot settings check .github/coralbot.yml")
@click.argument("file", required=False, type=FILE)
@click.option(
    "--repository", is_flag=True, help="FILE is a repository's. One in .github/ or .gitlab/ always is."
)
@json_option
def check(file: Path | None, repository: bool, as_json: bool) -> None:
    """Check a settings file. No forge is called.

    With no FILE, checks coralbot.yaml with the variables, and any repository's file below this folder.
    """

    if file:
        is_repo_file = repository or file.absolute().parent.name in [f".{kind}" for kind in ForgeKind]
        results = [_check_repository(file) if is_repo_file else _check_operator(file)]
    else:
        files = [Path(path) for paths in SETTINGS_PATHS.values() for path in paths if Path(path).is_file()]
        if repository and not files:
            raise UserError("There is no coralbot.yml in .github/ or .gitlab/ here. Name the file.")
        is_checkout = repository or (files and not SETTINGS_FILE.exists())
        results = [] if is_checkout else [_check_operator(SETTINGS_FILE)]
        results += map(_check_repository, files)
    if as_json:
        echo_json({"files": [facts for _, facts in results]})
    else:
        click.echo("\n".join(verdict for verdict, _ in results))


def _check_operator(file: Path) -> tuple[str, dict[str, object]]:

    loaded = load_settings(file)
    forges = [kind.value for kind in ForgeKind if getattr(loaded, kind)]
    verdict = f"{file} is valid." if file.exists() else f"There is no {file}. The variables are valid."
    return (
        f"{verdict} Mode: {loaded.mode}. Forges: {', '.join(forges) or 'none, so the bot cannot serve'}.",
        {"file": str(file), "forges": forges, "policy": loaded.policy.model_dump(mode="json")},
    )


def _check_repository(file: Path) -> tuple[str, dict[str, object]]:

    content, defaults = file.read_bytes(), load_local_settings().policy
    try:
        policy, names = read_repo_settings(content, defaults), overruled(content, defaults)
    except InvalidRepoSettings as invalid:
        raise UserError(format_problems(f"Fix {file}", invalid.problems)) from None
    note = f" The operator's settings overrule {', '.join(names)}." if names else ""
    return (
        f"{file} is valid. Mode: {policy.mode}.{note}",
        {"file": str(file), "overruled": names, "policy": policy.model_dump(mode="json")},
    )


@settings.command(epilog="\b\nExample:\n  coralbot settings schema --repository > coralbot.schema.json")
@click.option("--repository", is_flag=True, help="Of a repository's file, in place of coralbot.yaml.")
def schema(repository: bool) -> None:
    """Print the JSON Schema of coralbot.yaml."""

    echo_json(repository_schema() if repository else operator_schema())


@settings.command(epilog="\b\nExample:\n  coralbot settings reference")
@click.option(
    "--update",
    "docs",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="For developers: rewrite the reference and both schemas in this docs folder.",
)
def reference(docs: Path | None) -> None:
    """Print every setting, its default and meaning, in Markdown."""

    if not docs:
        click.echo(reference_text())
        return
    for path, text in generated_docs(docs).items():
        path.write_text(text, "utf-8")
        echo_progress(f"Wrote {path}")
