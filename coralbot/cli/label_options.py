"""The options that training and evaluating the label model share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.domain import Change

if TYPE_CHECKING:
    from coralbot.domain.requests import Term
    from coralbot.storage.graph import Graph
    from coralbot.training.labels.lessons import Source
    from coralbot.training.labels.presets import Preset
    from coralbot.training.labels.workflow import Overrides

MOST_CHANGES = 10_000
SOURCE = click.Path(exists=True, path_type=Path)

_OPTIONS = (
    click.option(
        "--preset",
        "preset_name",
        type=click.Choice(["default", "paper"]),
        default="default",
        show_default=True,
        help="`default` suits a CPU. `paper` is BERT and GraphCodeBERT, and wants a GPU.",
    ),
    click.option("--encoder", metavar="NAME_OR_FOLDER", help="The language model, in place of the preset's."),
    click.option(
        "--code-encoder",
        metavar="NAME_OR_FOLDER",
        help="The frozen encoder of code. The default preset uses --encoder for this too.",
    ),
    click.option("--epochs", type=click.IntRange(1), help="In place of the preset's."),
    click.option(
        "--glossary",
        "glossaries",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A glossary file, to use before the shipped one. Repeatable.",
    ),
    click.option(
        "--workflow-label",
        "workflow_labels",
        metavar="NAME",
        multiple=True,
        help="A label never to learn. Repeatable.",
    ),
    click.option(
        "--topic-label",
        "topic_labels",
        metavar="NAME",
        multiple=True,
        help="A label to learn, though it looks like a workflow label. Repeatable.",
    ),
    click.option(
        "--rare-below",
        metavar="USES",
        type=click.IntRange(1),
        default=50,
        show_default=True,
        help="In a Posts.xml, drop tags used less often, as the paper does.",
    ),
)


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class Choices:
    """The values of those options."""

    preset_name: str
    encoder: str | None
    code_encoder: str | None
    epochs: int | None
    glossaries: tuple[Path, ...]
    workflow_labels: tuple[str, ...]
    topic_labels: tuple[str, ...]
    rare_below: int

    def read(self, source: Path | None, graph: "Graph | None") -> tuple["Source", list["Term"]]:
        """The file's requests, or else the graph's newest, and the terms that are known for them."""
        from coralbot.training.labels.lessons import gather_terms, read_source

        terms = gather_terms(graph.label_descriptions() if graph else [], source, self.glossaries)
        stored = graph.changes(limit=MOST_CHANGES) if graph and not source else []
        items = read_source(source, self.rare_below) if source else stored
        return [item for item in items if not (isinstance(item, Change) and item.is_by_bot)], terms

    @property
    def preset(self) -> "Preset":
        from coralbot.training.labels.presets import PRESETS

        preset = PRESETS[self.preset_name]
        return replace(
            preset,
            encoder=self.encoder or preset.encoder,
            code_encoder=self.code_encoder or preset.code_encoder,
            epochs=self.epochs or preset.epochs,
        )

    @property
    def overrides(self) -> "Overrides":
        """From the options and from coralbot.yaml. Where they differ, the options win."""
        from coralbot.config import load_label_settings
        from coralbot.training.labels.workflow import Overrides

        settings, asked_for = load_label_settings(), {name.casefold() for name in self.topic_labels}
        workflow = [name for name in settings.not_tags if name.casefold() not in asked_for]
        return Overrides((*self.workflow_labels, *workflow), (*self.topic_labels, *settings.topic_labels))
