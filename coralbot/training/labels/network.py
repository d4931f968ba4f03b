"""KP-PCR: a masked language model behind a knowledge prefix, and the frozen encoder of its code prefix."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from coralbot.models.labels.answers import TAG_MASKS, name_words, spell
from coralbot.models.labels.inputs import RequestReader, Slot
from coralbot.training.labels.encoders import DEFINITION_TOKENS, Encoder

NECESSITY_WORDS = ("no", "yes")

ANSWER_NORM = 2.0
"""The length of a new answer vector. It sets how sure of a tag the untrained network is."""


class CodeEncoder(nn.Module):
    """A frozen encoder of code tokens and variable nodes, under graph-guided attention."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.body = encoder.body.requires_grad_(False)
        self.width: int = self.body.config.hidden_size
        # RoBERTa counts positions from after its padding id.
        self.first_position: int = getattr(self.body.embeddings, "padding_idx", -1) + 1

    def forward(self, ids: Tensor, positions: Tensor, attends: Tensor) -> Tensor:
        is_token = positions > 0
        vectors = self.body.get_input_embeddings()(ids)
        # A node starts as the mean of its variable's tokens.
        own = (attends & is_token[:, None]).float()
        nodes = own @ vectors / own.sum(-1, keepdim=True).clamp(min=1)
        states: Tensor = self.body(
            inputs_embeds=torch.where(is_token[..., None], vectors, nodes),
            position_ids=(positions - 1 + self.first_position) * is_token,
            attention_mask=torch.where(attends, 0.0, -1e4)[:, None],
        )[0]
        return states


class Prefix(nn.Module):
    """A projection of an encoder's states to the size and scale of word embeddings."""

    def __init__(self, width: int, word_vectors: nn.Embedding) -> None:
        super().__init__()
        self.project = nn.Linear(width, word_vectors.embedding_dim)
        self.scale = float(word_vectors.weight.detach().norm(dim=1).mean())

    def forward(self, states: Tensor) -> Tensor:
        projected: Tensor = self.project(normalize(states, dim=-1))
        return self.scale * projected


class Network(nn.Module):
    """The prompted language model. Its output is a logit for each tag, and last the logit of necessity."""

    masks: Tensor
    spellings: Tensor

    def __init__(
        self,
        encoder: Encoder,
        reader: RequestReader,
        tags: Sequence[str],
        code_width: int,
        base_rates: Tensor,
    ) -> None:
        super().__init__()
        self.encoder = encoder.head or encoder.body
        self.code_width = code_width
        # One spare row, so that an empty glossary still has a table.
        definitions = encoder.mean_states([*(f"{term.name}: {term.definition}" for term in reader.terms), ""])
        self.knowledge = nn.Embedding.from_pretrained(  # type: ignore[no-untyped-call]
            normalize(definitions, dim=-1), freeze=False
        )
        self.knowledge_prefix = Prefix(definitions.shape[1], encoder.word_vectors)
        self.code_prefix = Prefix(code_width, encoder.word_vectors)

        entries, spellings = spell(tags)
        self.answers = nn.Parameter(_answer_vectors(encoder, [*entries, *NECESSITY_WORDS]))
        self.bias = nn.Parameter(torch.logit(base_rates))
        masks = [index for index, token in enumerate(reader.template) if token == encoder.mask]
        self.register_buffer("masks", torch.tensor(masks))
        self.register_buffer("spellings", torch.tensor(spellings, dtype=torch.long).reshape(-1, TAG_MASKS))

    def forward(self, slots: Tensor, ids: Tensor, code: Tensor) -> Tensor:
        is_word, is_term = slots == Slot.WORD.value, slots == Slot.TERM.value
        words = self.encoder.get_input_embeddings()(ids * is_word)
        knowledge = self.knowledge_prefix(self.knowledge(ids * is_term))
        prefixes = torch.where(is_term[..., None], knowledge, self.code_prefix(code))
        states = self.encoder(
            inputs_embeds=torch.where(is_word[..., None], words, prefixes),
            attention_mask=slots != Slot.PADDING.value,
        )[0]
        # Rounding to bf16 would tie tags that are close.
        with torch.autocast(states.device.type, enabled=False):
            return self._answer(states[:, self.masks].float())

    def _answer(self, at_masks: Tensor) -> Tensor:
        """Score each tag as a whole, by the mean of its entries' logits at the three masks."""
        spelt = self.answers[self.spellings].flatten(1) / TAG_MASKS
        yes_over_no = self.answers[-1:] - self.answers[-2:-1]
        return at_masks.flatten(1) @ torch.block_diag(spelt, yes_over_no).T + self.bias  # type: ignore[no-untyped-call,no-any-return]


def _answer_vectors(encoder: Encoder, entries: Sequence[str]) -> Tensor:
    """Initialise each entry from its name: as a pretrained head predicts it, or the encoder reads it."""
    names = [" ".join(name_words(entry)) for entry in entries]
    if encoder.head is None:
        mean_states = normalize(encoder.mean_states(names), dim=-1)
        return ANSWER_NORM * (mean_states - mean_states.mean(0))
    table, vocabulary = encoder.word_vectors.weight.detach(), encoder.vocabulary
    pieces = [vocabulary.encode(f" {name}", DEFINITION_TOKENS) or [encoder.mask] for name in names]
    vectors = torch.stack([table[ids].mean(0) for ids in pieces])
    return vectors - vectors.mean(0)
