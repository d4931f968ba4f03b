"""The settings of a training run."""

from dataclasses import dataclass, replace

from coralbot.models.labels.inputs import Lengths

MASK = "[MASK]"
TASK_PROMPT = (
    "The requested label is [MASK][MASK][MASK]. Is this request necessary for review?[MASK] Request:"
)
IRRELEVANT_PROMPT = "The animal you tell [MASK][MASK][MASK]. Is that river green in winter?[MASK] Apple:"


@dataclass(frozen=True)
class Preset:
    """A label model's hyperparameters. `new_rate` is the learning rate of the parts that were not pretrained.

    Encoders are hub names or folders. With no `code_encoder`, a frozen copy of `encoder` reads code.
    Where an encoder can be split, only its last `top_layers` are tuned, at `top_rate`. Otherwise, or with
    none, all its layers are tuned at `learning_rate`.
    """

    encoder: str
    code_encoder: str | None
    lengths: Lengths
    epochs: int
    batch_size: int
    learning_rate: float
    new_rate: float
    dropout: float
    tunes_embeddings: bool
    necessity_weight: float
    top_layers: int = 0
    top_rate: float = 0.0
    prompt: str = TASK_PROMPT
    has_knowledge: bool = True
    has_code: bool = True
    irrelevant_code: bool = False
    seed: int = 0


PRESETS = {
    "default": Preset(
        encoder="sentence-transformers/all-MiniLM-L6-v2",
        code_encoder=None,
        lengths=Lengths(text=160, terms=6, code=96, variables=7),
        epochs=3,
        batch_size=16,
        learning_rate=1e-4,
        new_rate=1e-3,
        dropout=0.0,
        tunes_embeddings=False,
        necessity_weight=0.5,
        top_layers=2,
        top_rate=3e-4,
        # Neither prefix helped on validation: see the ablations in docs/benchmarks.md.
        has_knowledge=False,
        has_code=False,
    ),
    "paper": Preset(
        encoder="google-bert/bert-base-uncased",
        code_encoder="microsoft/graphcodebert-base",
        lengths=Lengths(text=300, terms=50, code=150, variables=99),
        epochs=6,
        batch_size=4,
        learning_rate=1e-5,
        new_rate=1e-5,
        dropout=0.1,
        tunes_embeddings=True,
        necessity_weight=1.0,
    ),
}


def ablate(preset: Preset, design: str) -> Preset:
    """Return the preset with one of the designs of the paper's table 7, a to d, or e: b with no code."""
    return replace(
        preset,
        has_knowledge=design == "a",
        prompt=IRRELEVANT_PROMPT if design == "c" else preset.prompt,
        has_code=design != "e",
        irrelevant_code=design == "d",
    )
