"""The top-level command group: help pages, shell completion, escaped output and one-line errors."""

import gc
import pkgutil
import re
import sys
from collections import UserDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, TextIO, cast

import click
from click.shell_completion import BashComplete, CompletionItem, FishComplete, ZshComplete

from coralbot.domain import UserError
from coralbot.storage import StorageError

# This section is in the reference, but not in the help page or in completion.
MAINTAINER_TOOLS = "Maintainers' tools"
SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}
# All controls but tab and newline, and the marks that reorder text. A carriage return may end a line, as in
# CSV, or begin a write, as in a progress bar.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|(?<!\A)\r(?!\n)")


class EscapingStream:
    """A text stream that writes each control character as JSON spells it, so JSON output stays valid."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def escape_output() -> None:
    """Escape control characters on stdout and stderr from now on, in pipes as in terminals."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and not isinstance(stream, EscapingStream):
            # Click takes ASCII for a mistake, and would write UTF-8 straight to the buffer underneath.
            if stream.encoding == "ascii":
                stream.reconfigure(encoding="utf-8", errors="replace")
            setattr(sys, name, EscapingStream(stream))


def unescaped_stdout() -> TextIO:
    """Return the raw stdout, for the program's own colours and never for users' text."""
    return cast(TextIO, getattr(sys.stdout, "stream", sys.stdout))


class _LazyCommands(UserDict[str, Any]):
    """Commands by name. Each is held as `module:function`, and imported when it is looked up."""

    def __getitem__(self, name: str) -> Any:
        reference = f"coralbot.cli.{self.data[name]}"
        if (module := reference.partition(":")[0]) not in sys.modules:
            _import_frozen(module)
        return pkgutil.resolve_name(reference)


def _import_frozen(module: str) -> None:
    """Import a module, and exempt it from garbage collection, which costs a short command a quarter more."""
    gc.disable()
    try:
        import_module(module)
    finally:
        gc.freeze()
        gc.enable()


class CommandGroup(click.Group):
    """The top-level command, which lists and completes its commands without importing them."""

    def __init__(self, sections: Mapping[str, Mapping[str, tuple[str, str]]], **attributes: Any) -> None:
        super().__init__(**attributes)
        self.sections = {heading: rows for heading, rows in sections.items() if heading != MAINTAINER_TOOLS}
        self.rows = {name: row for rows in self.sections.values() for name, row in rows.items()}
        functions = {name: function for rows in sections.values() for name, (function, _) in rows.items()}
        self.commands = _LazyCommands(functions)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.rows))
        for heading, section in self.sections.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        commands = [
            CompletionItem(name, help=summary)
            for name, (_, summary) in sorted(self.rows.items())
            if name.startswith(incomplete)
        ]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Find the command, and refuse --tenant where it would act on every tenant regardless."""
        name, command, rest = super().resolve_command(ctx, args)
        ignores_tenant = command and "tenant" not in [option.name for option in command.params]
        if ignores_tenant and ctx.params["tenant"] is not None and not ctx.resilient_parsing:
            ctx.fail(f"`coralbot {name}` takes no --tenant.")
        return name, command, rest

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # --help and --version print while they are parsed.
        escape_output()
        with _errors_as_messages():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_as_messages():
            return super().invoke(ctx)


def help_pages(command: click.Command, name: str, parent: click.Context | None = None) -> Iterator[str]:
    """Yield the help of a command, and of each command under it, as sections of Markdown."""
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"### `{context.command_path}`\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for inner_name, inner in command.commands.items():
            if not inner.hidden:
                yield from help_pages(inner, inner_name, context)


@click.command(epilog='\b\nExample:\n  eval "$(coralbot completion bash)"')
@click.argument("shell", type=click.Choice(list(SHELLS), case_sensitive=False))
@click.pass_context
def completion(context: click.Context, /, shell: str) -> None:
    """Print the script that makes a shell complete commands and options.

    \b
    bash 4.4+  in ~/.bashrc:                   eval "$(coralbot completion bash)"
    zsh        in ~/.zshrc, after compinit:    eval "$(coralbot completion zsh)"
    fish       in ~/.config/fish/config.fish:  coralbot completion fish | source
    """
    click.echo(SHELLS[shell](context.find_root().command, {}, "coralbot", "_CORALBOT_COMPLETE").source())


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except UserError as error:
        raise click.ClickException(str(error)) from error
    except OSError as error:
        _drop_unwritable_output()
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        raise click.ClickException(f"{cause}.") from error
    except UnicodeEncodeError as error:
        raise click.ClickException(f"{error.object!r} cannot be written as {error.encoding}.") from error
    except StorageError as error:
        raise click.ClickException(f"The database is unavailable: {error}.") from error


def _drop_unwritable_output() -> None:
    """Close a stdout that cannot be flushed, or Python would report the failure again on exit."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()
