"""Generated histories in which people label each change with its area."""

from dataclasses import replace

import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.domain import Comment, Label, Person
from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from tests.tiny_encoder import write_tiny_encoder

MAINTAINER = Person("maintainer")


def run(*arguments, **options):
    return CliRunner().invoke(
        main, [str(argument) for argument in arguments], catch_exceptions=False, **options
    )


def labelled_history(count=200, *, with_code=False):
    """Changes to three files draw an inline comment, and smaller ones draw none."""
    return [_labelled(change, with_code) for change in generate_history(count)]


def _labelled(change, with_code):
    area, topic = change.files[0].removesuffix(".py").split("/")[1:]
    is_large = len(change.files) >= 3
    return replace(
        change,
        labels=(Label(f"area/{area}", change.created_at + 60, MAINTAINER),),
        comments=(Comment(MAINTAINER, change.created_at + 120, inline=True),) if is_large else (),
        diff=diff_of(change.files[0], f"{topic} = load(key)", f"cached = {topic}") if with_code else "",
    )


def diff_of(path, *added):
    lines = "".join(f"+{line}\n" for line in added)
    return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -0,0 +1,{len(added)} @@\n{lines}"


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, encoder):
    """A data folder whose one tenant has a live label model. Tests must not change it."""
    data = tmp_path_factory.mktemp("data")
    DataFolder(data).tenant("local").graph.put_changes(labelled_history(with_code=True))
    result = run("train-labels", "--data", data, "--encoder", encoder, "--epochs", 1)
    assert result.exit_code == 0, result.output
    return data
