"""The `settings` commands: checking settings files, and printing their schema and reference."""

import json
import re
from pathlib import Path

import click

from coralbot.cli.group import help_pages
from coralbot.cli.options import FILE, echo_json, echo_progress, json_option
from coralbot.config import SETTINGS_FILE, LocalSettings, load_local_settings, load_settings
from coralbot.config.errors import format_problems
from coralbot.config.reference import generated_docs, operator_schema, reference_text, repository_schema
from coralbot.config.repo_file import SETTINGS_PATHS, InvalidRepoSettings, overruled, with_repo_file
from coralbot.config.settings import ResolvedSettings, by_dotted_name, matching_patterns
from coralbot.domain import ForgeKind, UserError


@click.group(epilog="\b\nExample:\n  coralbot settings check")
def settings() -> None:
    """Check settings files, and describe what they may hold."""


@settings.command(epilog="\b\nExample:\n  coralbot settings check .github/coralbot.yml")
@click.argument("file", required=False, type=FILE)
@click.option(
    "--repository", is_flag=True, help="FILE is a repository's. One in .github/ or .gitlab/ always is."
)
@click.option("--for", "name", metavar="OWNER/NAME", help="Show the settings of this repository.")
@json_option
def check(file: Path | None, repository: bool, name: str | None, as_json: bool) -> None:
    """Check a settings file, and show where each value comes from. No forge is called.

    With no FILE, checks coralbot.yaml with the variables, and any repository's file below this folder.
    """
    if name is not None and not re.fullmatch(r"[^\s/:]+(/[^\s/]+)+", name):
        raise UserError("Give --for a repository's full name, such as acme/shop.")
    if file:
        is_repo_file = repository or file.absolute().parent.name in [f".{kind}" for kind in ForgeKind]
        results = [_check_repository(file, name) if is_repo_file else _check_operator(file, name)]
    else:
        files = [Path(path) for paths in SETTINGS_PATHS.values() for path in paths if Path(path).is_file()]
        if repository and not files:
            raise UserError("There is no coralbot.yml in .github/ or .gitlab/ here. Name the file.")
        is_checkout = repository or (files and not SETTINGS_FILE.exists())
        results = [] if is_checkout else [_check_operator(SETTINGS_FILE, name)]
        results += [_check_repository(each, name) for each in files]
    if as_json:
        echo_json({"files": [facts for _, facts in results]})
    else:
        click.echo("\n".join(verdict for verdict, _ in results))


def _check_operator(file: Path, name: str | None) -> tuple[str, dict[str, object]]:
    loaded = load_settings(file)
    forges = [kind.value for kind in ForgeKind if getattr(loaded, kind)]
    resolved = _operators_settings(loaded, name)
    entries = {} if name else {pattern: loaded.for_repository(pattern) for pattern in loaded.repositories}
    verdict = f"{file} is valid." if file.exists() else f"There is no {file}. The variables are valid."
    served = ", ".join(forges) or "none, so the bot cannot serve"
    lines = [f"{verdict} Mode: {resolved.settings.mode}. Forges: {served}.", *_value_lines(resolved)]
    for pattern, entry in entries.items():
        lines += [f"For {pattern}:", *_value_lines(entry)]
    if name and not matching_patterns(name, loaded.repositories):
        lines.append(f"No pattern in repositories matches {name}.")
    by_pattern = {pattern: _as_json(entry) for pattern, entry in entries.items()}
    return "\n".join(lines), {
        "file": str(file),
        "forges": forges,
        **_as_json(resolved),
        "repositories": by_pattern,
    }


def _check_repository(file: Path, name: str | None) -> tuple[str, dict[str, object]]:
    content, loaded = file.read_bytes(), load_local_settings()
    operators = _operators_settings(loaded, name)
    try:
        resolved = with_repo_file(operators, content, str(file))
        names = overruled(content, operators.settings)
    except InvalidRepoSettings as invalid:
        raise UserError(format_problems(f"Fix {file}", invalid.problems)) from None
    note = f" The operator's settings overrule {', '.join(names)}." if names else ""
    lines = [f"{file} is valid. Mode: {resolved.settings.mode}.{note}", *_value_lines(resolved)]
    if loaded.repositories and not name:
        lines.append("This leaves out the operator's repositories. Add --for OWNER/NAME to apply them.")
    return "\n".join(lines), {"file": str(file), "overruled": names, **_as_json(resolved)}


def _operators_settings(loaded: LocalSettings, name: str | None) -> ResolvedSettings:
    return loaded.for_repository(name) if name else loaded.instance_defaults()


def _value_lines(resolved: ResolvedSettings) -> list[str]:
    values = by_dotted_name(resolved.settings.model_dump(mode="json"))
    return [
        f"  {name} = {json.dumps(value, ensure_ascii=False)}, from {resolved.sources[name]}"
        for name, value in values.items()
        if name in resolved.sources
    ]


def _as_json(resolved: ResolvedSettings) -> dict[str, object]:
    return {"policy": resolved.settings.model_dump(mode="json"), "sources": resolved.sources}


@settings.command(epilog="\b\nExample:\n  coralbot settings schema --repository > coralbot.schema.json")
@click.option("--repository", is_flag=True, help="Of a repository's file, in place of coralbot.yaml.")
def schema(repository: bool) -> None:
    """Print the JSON Schema of coralbot.yaml."""

    echo_json(repository_schema() if repository else operator_schema())


@settings.command(epilog="\b\nExample:\n  coralbot settings reference")
# For maintainers: it rewrites both references and both schemas in this docs folder.
@click.option("--update", "docs", type=click.Path(exists=True, file_okay=False, path_type=Path), hidden=True)
@click.pass_context
def reference(context: click.Context, /, docs: Path | None) -> None:
    """Print every setting, its default and meaning, in Markdown."""

    if not docs:
        click.echo(reference_text())
        return
    for path, text in generated_docs(docs, help_pages(context.find_root().command, "coralbot")).items():
        path.write_text(text, "utf-8")
        echo_progress(f"Wrote {path}")
