"""Training a label model: fine-tune the network, export it, fit the blend and validate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import torch

from coralbot.domain import UserError
from coralbot.domain.labels import LabelRequest, Term
from coralbot.exporters.bundle import write_label_bundle
from coralbot.exporters.onnx import export, quantise
from coralbot.models.bundles import BundleOrigin
from coralbot.models.labels.blend import NetworkScores, signals
from coralbot.models.labels.inputs import (
    Floats,
    ParsedRequest,
    Prompt,
    RequestReader,
    code_arrays,
    prompt_arrays,
)
from coralbot.models.labels.manifest import ANSWERS, LabelManifest
from coralbot.models.labels.predictor import Networks, Predictor
from coralbot.models.labels.text import boilerplate_lines
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.snapshots import TrainingInputs
from coralbot.training.device import (
    device_name,
    from_leader,
    mixed_precision,
    rank_and_count,
    training_device,
)
from coralbot.training.holdout import MIN_LABEL_EXAMPLES, label_requests, left_out_labels
from coralbot.training.labels.blend_fit import (
    failed_answers,
    fit_lexicon,
    fit_plain,
    fit_weights,
    held_out_counts,
)
from coralbot.training.labels.encoders import load_encoder
from coralbot.training.labels.examples import (
    LabelTrainingData,
    base_rates,
    common_tags,
    targets_of,
    validation_split,
)
from coralbot.training.labels.loop import Checkpoint, Progress, as_tensors, loss_of, tune
from coralbot.training.labels.network import CodeEncoder, Network
from coralbot.training.labels.presets import Preset
from coralbot.training.probes import label_answers

MIN_TAG_USES = 10
MIN_OF_EACH_OUTCOME = 20
MIN_WITH_CODE = 20
PARITY_SAMPLES = 8
QUANTISATION_SAMPLES = 200
MAX_QUANTISATION_LOSS = 1.05
"""The most that 8-bit weights may multiply the validation loss by."""


@dataclass(frozen=True)
class TrainedLabeller:
    """A trained label model. `agreement` is the share of validation answers that 8 bits left unchanged."""

    manifest: LabelManifest
    predictor: Predictor | None = None
    agreement: float | None = None
    is_quantised: bool = False


@dataclass(frozen=True)
class Eager:
    """The networks in torch, with each request parsed and made into a prompt."""

    reader: RequestReader
    network: Network
    code_encoder: CodeEncoder | None
    parsed: list[ParsedRequest]
    prompts: list[Prompt]


def fit_labels(
    requests: Sequence[LabelRequest],
    terms: Sequence[Term],
    preset: Preset,
    progress: Progress,
    checkpoint_path: Path | None = None,
) -> TrainedLabeller | None:
    """Train on requests that are oldest first. Of several processes, only the leader gets the model."""
    tags = common_tags(requests, MIN_TAG_USES)
    off = _too_little_data(requests, tags)
    is_leader = rank_and_count()[0] == 0
    if len(off) == len(ANSWERS):
        return TrainedLabeller(LabelManifest([], off)) if is_leader else None
    run = sha256(msgspec.json.encode([requests, terms, preset, rank_and_count()[1]])).hexdigest()
    if run != from_leader(run):
        raise UserError("The processes were given different data or settings. Train on one copy of the data.")

    requests, cut = validation_split(requests)
    targets = targets_of(requests, tags)
    progress(f"Learning {len(tags)} tags from {cut:,} requests, with {len(requests) - cut:,} held out")
    eager = untrained(requests, cut, tags, terms, preset)
    checkpoint = Checkpoint(checkpoint_path, run) if checkpoint_path else None
    tune(eager.network, eager.prompts[:cut], targets[:cut], preset, checkpoint, progress)
    if not is_leader:
        return None

    progress("Exporting to ONNX")
    full, sample = exported(eager), slice(max(cut, len(requests) - QUANTISATION_SAMPLES), None)
    networks, agreement = smallest_accurate(full, eager.parsed[sample], targets[sample])
    validation = networks.scores(eager.parsed[cut:])
    progress("Fitting the blend")
    predictor = _fit_blend(LabelManifest(tags, off), networks, eager.parsed, targets, validation)
    return TrainedLabeller(predictor.manifest, predictor, agreement, is_quantised=networks is not full)


def _too_little_data(requests: Sequence[LabelRequest], tags: Sequence[str]) -> dict[str, str]:
    if len(requests) < MIN_LABEL_EXAMPLES:
        reason = f"too little data: training needs {MIN_LABEL_EXAMPLES} requests, and found {len(requests)}"
        return dict.fromkeys(ANSWERS, reason)
    off = {}
    if not tags:
        off["tags"] = f"too little data: people have applied no topical label {MIN_TAG_USES} times"
    yes, no = (sum(request.necessary is outcome for request in requests) for outcome in (True, False))
    if min(yes, no) < MIN_OF_EACH_OUTCOME:
        off["necessity"] = (
            f"too little data: training needs {MIN_OF_EACH_OUTCOME} closed requests that drew feedback "
            f"and as many that did not, and found {yes} and {no}"
        )
    return off


def untrained(
    requests: Sequence[LabelRequest], cut: int, tags: Sequence[str], terms: Sequence[Term], preset: Preset
) -> Eager:
    """Load the encoders, and prepare to learn from the requests before `cut`."""
    torch.manual_seed(preset.seed)
    lengths, device = preset.lengths, training_device()
    max_tokens = lengths.text + lengths.terms + lengths.variables + 1
    for_code = encoder = load_encoder(preset.encoder, max_tokens, preset.top_layers)
    # Without a top, the encoder itself is tuned, and code needs one that stays as it is.
    if preset.has_code and (preset.code_encoder or not encoder.top):
        for_code = load_encoder(preset.code_encoder or preset.encoder, lengths.code)
    reader = RequestReader(
        vocabulary=encoder.vocabulary,
        code_vocabulary=for_code.vocabulary,
        template=encoder.template(preset.prompt),
        lengths=lengths,
        terms=list(terms) if preset.has_knowledge else [],
        boilerplate=boilerplate_lines(request.body for request in requests[:cut]),
        irrelevant_code=preset.irrelevant_code,
    )
    parsed = [reader.read(request) for request in requests]
    code_encoder = CodeEncoder(for_code).to(device) if preset.has_code else None
    prefixes = [code_prefix(code_encoder, reader, each) if code_encoder else None for each in parsed]
    # A prefix that was never trained would be noise, once the bot is given diffs.
    has_code = sum(prefix is not None for prefix in prefixes[:cut]) >= MIN_WITH_CODE
    prompts = [
        reader.prompt(each, code if has_code else None) for each, code in zip(parsed, prefixes, strict=True)
    ]

    (encoder.head or encoder.body).to(device)
    encoder.top.to(device)
    rates = torch.from_numpy(base_rates(targets_of(requests[:cut], tags)))
    network = Network(encoder, reader, tags, for_code.body.config.hidden_size if has_code else None, rates)
    return Eager(reader, network, code_encoder if has_code else None, parsed, prompts)


@torch.no_grad()
def code_prefix(code_encoder: CodeEncoder, reader: RequestReader, parsed: ParsedRequest) -> Floats | None:
    if (code := reader.code_input(parsed)) is None:
        return None
    device = code_encoder.body.device
    with mixed_precision(device):
        states = code_encoder(**as_tensors(code_arrays(code), device))
    prefix: Floats = code.pooling @ states[0].float().cpu().numpy()
    return prefix


def exported(eager: Eager) -> Networks:
    """Export the networks to ONNX, and check their parity on the newest requests."""
    samples = [prompt_arrays([each], eager.network.code_width) for each in eager.prompts[-PARITY_SAMPLES:]]
    network = export(eager.network, samples)
    if eager.code_encoder is None:
        return Networks(eager.reader, network, None)
    codes = islice(filter(None, map(eager.reader.code_input, reversed(eager.parsed))), PARITY_SAMPLES)
    return Networks(eager.reader, network, export(eager.code_encoder, [code_arrays(code) for code in codes]))


def smallest_accurate(
    full: Networks, requests: Sequence[ParsedRequest], targets: Floats
) -> tuple[Networks, float]:
    """Return the networks in 8 bits if they are about as accurate, or else `full`, and how often they agree.

    Agreement does not decide, since most answers that change were near ties.
    """
    small = Networks(full.reader, quantise(full.network), full.code_encoder and quantise(full.code_encoder))
    exact, quantised = full.scores(requests), small.scores(requests)
    before, after = (
        loss_of(torch.from_numpy(np.column_stack([each.tags, each.necessity])), torch.from_numpy(targets), 1)
        for each in (exact, quantised)
    )
    return small if after <= MAX_QUANTISATION_LOSS * before else full, agreement_of(exact, quantised)


def agreement_of(exact: NetworkScores, quantised: NetworkScores) -> float:
    """Return the share of requests with the same first tag, and the same yes or no."""
    agrees = (exact.necessity > 0) == (quantised.necessity > 0)
    if exact.tags.size:
        agrees &= exact.tags.argmax(axis=1) == quantised.tags.argmax(axis=1)
    return float(np.mean(agrees))


def _fit_blend(
    manifest: LabelManifest,
    networks: Networks,
    parsed: Sequence[ParsedRequest],
    targets: Floats,
    validation: NetworkScores,
) -> Predictor:
    cut = len(parsed) - len(validation.necessity)
    lexicon = fit_lexicon(parsed[:cut])
    plain = fit_plain(lexicon, parsed[:cut], targets[:cut])
    stacked = signals(parsed[cut:], validation, manifest.tags, lexicon, plain)
    failed = failed_answers(parsed[cut:], stacked, targets[cut:])
    held_out = dict(zip(manifest.tags, held_out_counts(stacked.tags, targets[cut:, :-1]), strict=True))
    # The plain features are cheap, so they go on to learn from the newest requests as well.
    lexicon = fit_lexicon(parsed)
    return Predictor(
        replace(manifest, off=failed | manifest.off, held_out=held_out),
        networks,
        lexicon,
        fit_plain(lexicon, parsed, targets),
        fit_weights(stacked, targets[cut:]),
    )


def train_label_model(
    kind: ModelKind,
    material: LabelTrainingData,
    training_inputs: TrainingInputs,
    preset: Preset,
    out: Path,
    progress: Callable[[str], object],
) -> TrainedLabeller | None:
    """Train a label model and write its bundle to `out`, keeping a checkpoint beside it until then.

    Call this inside `process_group`. Only the leader gets the model.
    """
    source, terms = material.items, material.terms
    before, checkpoint = training_inputs.learn_before[kind], out.with_name(f"{out.name}.checkpoint")
    if workflow := left_out_labels(source, training_inputs, before):
        progress(f"Leaving out workflow labels: {', '.join(sorted(workflow))}")
    progress(f"Training on the {device_name()}")
    trained = fit_labels(label_requests(source, training_inputs, before), terms, preset, progress, checkpoint)
    if trained is None:
        return None
    probe = label_answers(trained.predictor) if trained.predictor else []
    origin = BundleOrigin(kind, training_inputs.lineage, before, device_name(), probe)
    manifest = replace(trained.manifest, public_sources=material.public_sources)
    write_label_bundle(manifest, trained.predictor, out, origin)
    checkpoint.unlink(missing_ok=True)
    return trained
