"""The network's training steps: in one process or several, from the start or from a checkpoint."""

import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils.rnn import pad_sequence

from coralbot.domain import UserError
from coralbot.models.labels.inputs import Floats, Prompt, prompt_arrays
from coralbot.training.device import from_leader, mixed_precision, rank_and_count, training_device
from coralbot.training.labels.network import Network
from coralbot.training.labels.presets import Preset

WARM_UP_SHARE = 0.1
BATCHES_SORTED_TOGETHER = 8
SECONDS_BETWEEN_CHECKPOINTS = 300
SECONDS_BETWEEN_REPORTS = 30
PRESENCE_WEIGHT = 0.3
# Each takes up to 120 kB with the default preset.
MAX_CACHED_PROMPTS = 8_500

Progress = Callable[[str], object]


@dataclass(frozen=True)
class Checkpoint:
    """The saved state of a training. `run` is a digest of its data and settings, which must match."""

    path: Path
    run: str

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:  # What torch raises depends on where the damage is.
            raise UserError(f"The checkpoint {self.path} is damaged. Delete it to start again.") from error
        return state if state["run"] == self.run else None

    def save(self, **state: object) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        torch.save({"run": self.run, **state}, partial)
        partial.replace(self.path)


class StepReport:
    """Progress messages, with any mean loss since the last message and the time left at that pace."""

    def __init__(self, name: str, steps: int, done: int, progress: Progress) -> None:
        self._name, self._steps, self._done, self._progress = name, steps, done, progress
        self._losses: list[float] = []
        self._reported_at, self._reported = time.monotonic(), done

    def add(self, loss: float | None = None, ends_epoch: bool = False) -> None:
        self._losses += [] if loss is None else [loss]
        self._done += 1
        seconds = time.monotonic() - self._reported_at
        if not ends_epoch and seconds < SECONDS_BETWEEN_REPORTS:
            return
        minutes = math.ceil((self._steps - self._done) * seconds / (self._done - self._reported) / 60)
        facts = [f"loss {fmean(self._losses):.3f}"] if self._losses else []
        facts.append(f"about {minutes:,} min left" if self._done < self._steps else "done")
        self._progress(f"{self._name} {self._done:,} of {self._steps:,}: {', '.join(facts)}")
        self._reported_at, self._reported, self._losses = time.monotonic(), self._done, []


def tune(
    network: Network,
    prompts: Sequence[Prompt],
    targets: Floats,
    preset: Preset,
    checkpoint: Checkpoint | None,
    progress: Progress,
) -> None:
    """Fine-tune the network. `targets` is as `targets_of` returns it."""
    device, (rank, processes) = training_device(), rank_and_count()
    optimizer = _optimizer(network.to(device).train(), preset)
    batches = _batches(prompts, preset, preset.batch_size * processes)
    done = _resume(network, optimizer, checkpoint)
    if done:
        progress(f"Resuming from step {done:,} of {len(batches):,}")
    model = DistributedDataParallel(network, find_unused_parameters=True) if processes > 1 else network
    own_batches = [batch[rank::processes] or batch[:1] for batch in batches[done:]]
    progress = progress if rank == 0 else lambda _: None
    inputs = _batch_inputs(network, prompts, chain.from_iterable(own_batches), progress)
    report, saved_at = StepReport("Step", len(batches), done, progress), time.monotonic()
    for step, rows in enumerate(own_batches, start=done + 1):
        # Seeded by the step, so that a resumed run drops out what an unbroken one would.
        torch.manual_seed(hash((preset.seed, step, rank)))
        with mixed_precision(device):
            logits = model(**inputs(rows))
        loss = loss_of(logits, torch.from_numpy(targets[rows]).to(device), preset.necessity_weight)
        _optimizer_step(network, optimizer, loss, step / (len(batches) + 1))
        ends_epoch = step % (len(batches) // preset.epochs) == 0
        is_due = ends_epoch or time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS
        if checkpoint and rank == 0 and is_due:
            checkpoint.save(step=step, network=network.state_dict(), optimizer=optimizer.state_dict())
            saved_at = time.monotonic()
        report.add(loss.item(), ends_epoch)
    network.eval()


def _batch_inputs(
    network: Network, prompts: Sequence[Prompt], used_rows: Iterable[int], progress: Progress
) -> Callable[[list[int]], dict[str, Tensor]]:
    """Return a builder of the network's arguments. Any frozen layers read each prompt once, here."""
    device = training_device()

    def frozen_states(row: int) -> Tensor:
        states = network.read_words(prompts[row].words).half().cpu()
        return pad(states, (0, 0, 0, len(prompts[row]) - len(states)))

    cached_rows = sorted(set(used_rows))[:MAX_CACHED_PROMPTS] if network.top else []
    cache, report = {}, StepReport("Encoding request", len(cached_rows), 0, progress)
    for row in cached_rows:
        cache[row] = frozen_states(row)
        report.add()

    def inputs(rows: list[int]) -> dict[str, Tensor]:
        tensors = as_tensors(prompt_arrays([prompts[row] for row in rows], network.code_width), device)
        if network.top:
            states = [cache[row] if row in cache else frozen_states(row) for row in rows]
            tensors["words"] = pad_sequence(states, batch_first=True).to(device, torch.float32)
        return tensors

    return inputs


def as_tensors(arrays: dict[str, Any], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def _optimizer(network: Network, preset: Preset) -> torch.optim.AdamW:
    for part in network.modules():
        if isinstance(part, nn.Dropout):
            part.p = preset.dropout
    if network.top:
        network.encoder.eval()
    else:
        network.encoder.get_input_embeddings().requires_grad_(preset.tunes_embeddings)
    new = [weight for name, weight in network.named_parameters() if not name.startswith(("encoder.", "top."))]
    groups = [
        {"params": list(network.encoder.parameters()), "peak": preset.learning_rate},
        {"params": list(network.top.parameters()), "peak": preset.top_rate},
        {"params": new, "peak": preset.new_rate},
    ]
    return torch.optim.AdamW(groups, weight_decay=0, fused=True)


def _resume(network: Network, optimizer: torch.optim.AdamW, checkpoint: Checkpoint | None) -> int:
    """Load any checkpoint, and return the steps already taken. Only the leader's host holds the file."""
    state = from_leader(checkpoint.load() if checkpoint and rank_and_count()[0] == 0 else None)
    if state is None:
        return 0
    network.load_state_dict(state["network"])
    optimizer.load_state_dict(state["optimizer"])
    return int(state["step"])


def _batches(prompts: Sequence[Prompt], preset: Preset, size: int) -> list[list[int]]:
    """Return every epoch's batches. Prompts of similar length go together, to save padding."""
    rng, batches = random.Random(preset.seed), []
    for _ in range(preset.epochs):
        shuffled, pool = rng.sample(range(len(prompts)), len(prompts)), size * BATCHES_SORTED_TOGETHER
        pools = [shuffled[start : start + pool] for start in range(0, len(shuffled), pool)]
        order = [row for rows in pools for row in sorted(rows, key=lambda row: len(prompts[row]))]
        epoch = [order[start : start + size] for start in range(0, len(order), size)]
        batches += rng.sample(epoch, len(epoch))
    return batches


def loss_of(logits: Tensor, targets: Tensor, necessity_weight: float) -> Tensor:
    """Return a softmax loss over the tags, plus binary losses for each tag's presence and for necessity."""
    known, truth = ~targets.isnan(), targets.nan_to_num()
    presence = binary_cross_entropy_with_logits(logits, truth, reduction="none") * known
    among_tags = logits[:, :-1].masked_fill(~known[:, :-1], -1e4).log_softmax(1)
    choice = -(among_tags * truth[:, :-1]).sum(1) / truth[:, :-1].sum(1).clamp(min=1)
    return (choice + PRESENCE_WEIGHT * presence[:, :-1].sum(1) + necessity_weight * presence[:, -1]).mean()


def _optimizer_step(network: Network, optimizer: torch.optim.AdamW, loss: Tensor, share_done: float) -> None:
    if not loss.isfinite():
        raise UserError("Training gave a loss that is not a number, so the model was not saved.")
    for group in optimizer.param_groups:
        group["lr"] = group["peak"] * min(share_done / WARM_UP_SHARE, (1 - share_done) / (1 - WARM_UP_SHARE))
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    optimizer.step()
