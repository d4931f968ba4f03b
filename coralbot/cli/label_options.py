"""The options that training and evaluating the label model share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.data import apply_rules
from coralbot.cli.options import FILE, echo_progress
from coralbot.domain import Change

if TYPE_CHECKING:
    from coralbot.domain.labels import Term
    from coralbot.storage.graph import Graph
    from coralbot.storage.model_registry import ModelKind
    from coralbot.training.labels.examples import LabelTrainingData, Source
    from coralbot.training.labels.presets import Preset
    from coralbot.training.labels.workflow import Overrides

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
        help="The frozen encoder of code. With the default preset, this adds the code prefix.",
    ),
    click.option("--epochs", type=click.IntRange(1), help="In place of the preset's."),
    click.option(
        "--glossary",
        "glossaries",
        multiple=True,
        type=FILE,
        help="A glossary file, to use before the shipped one. This adds the knowledge prefix. Repeatable.",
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

public_option = click.option(
    "--public",
    "are_files_public",
    is_flag=True,
    help="The files given hold nothing private, so a model for public repositories may learn from them.",
)


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class LabelOptions:
    """The values of the label training options."""

    preset_name: str
    encoder: str | None
    code_encoder: str | None
    epochs: int | None
    glossaries: tuple[Path, ...]
    workflow_labels: tuple[str, ...]
    topic_labels: tuple[str, ...]
    rare_below: int
    are_files_public: bool = False

    def read(self, source: Path) -> "Source":
        """Return a file's questions, or those of its changes that training may use."""
        from coralbot.training.labels.examples import read_source

        echo_progress(f"Reading {click.format_filename(source)}")
        items = read_source(source, self.rare_below)
        changes = apply_rules(item for item in items if isinstance(item, Change))
        return [change for change in changes if change.is_counted] if changes else items

    def terms(self, source: Path | None, graph: "Graph | None") -> list["Term"]:
        from coralbot.training.labels.examples import gather_terms

        return gather_terms(graph.label_descriptions() if graph else [], source, self.glossaries)

    def training_data(
        self, graph: "Graph", kind: "ModelKind", items: "Source", source: Path | None = None
    ) -> "LabelTrainingData":
        """Return what a model of this kind may learn from, and print what is left out."""
        from coralbot.models.labels.audience import serves_only_public
        from coralbot.training.labels.examples import TrainingFiles, gather_training_data

        is_for_public = serves_only_public(graph, kind)
        files = TrainingFiles(source, self.glossaries, self.are_files_public)
        training_data = gather_training_data(graph, items, files, is_for_public)
        if is_for_public and self.glossaries and not self.are_files_public:
            echo_progress(
                "Leaving the glossaries out of the model for public repositories. --public keeps them."
            )
        if left_out := len(items) - len(training_data.items):
            echo_progress(f"Leaving out {left_out:,} requests that are not known to be public.")
        return training_data

    @property
    def preset(self) -> "Preset":
        from coralbot.training.labels.presets import PRESETS

        preset = PRESETS[self.preset_name]
        return replace(
            preset,
            encoder=self.encoder or preset.encoder,
            code_encoder=self.code_encoder or preset.code_encoder,
            epochs=self.epochs or preset.epochs,
            has_knowledge=preset.has_knowledge or bool(self.glossaries),
            has_code=preset.has_code or bool(self.code_encoder),
        )

    @property
    def overrides(self) -> "Overrides":
        """The label overrides from the options and from coralbot.yaml."""
        from coralbot.config import load_label_settings

        settings = load_label_settings()
        return self.merged_with(settings.not_tags, settings.topic_labels)

    def merged_with(self, workflow: Sequence[str], topics: Sequence[str]) -> "Overrides":
        """Return these label overrides merged with the options, which win where they differ."""
        from coralbot.training.labels.workflow import Overrides

        asked_for = {name.casefold() for name in self.topic_labels}
        kept = [name for name in workflow if name.casefold() not in asked_for]
        return Overrides((*self.workflow_labels, *kept), (*self.topic_labels, *topics))
