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
    """A projection of an encoder's states to the size and scale of the word vectors that they join."""

    def __init__(self, width: int, word_vectors: Tensor, starts_as_identity: bool) -> None:
        super().__init__()
        self.project = nn.Linear(width, word_vectors.shape[-1])
        self.scale = float(word_vectors.norm(dim=-1).mean())
        if starts_as_identity:
            nn.init.eye_(self.project.weight)
            nn.init.zeros_(self.project.bias)

    def forward(self, states: Tensor) -> Tensor:
        projected: Tensor = self.project(normalize(states, dim=-1))
        return self.scale * projected


class Network(nn.Module):
    """The prompted language model. Its output is a logit for each tag, and last the logit of necessity.

    The prefixes join the words at the first layer that is tuned: under `top` if there is one, and otherwise
    at the encoder's input. With no `code_width`, there is no code prefix.
    """

    masks: Tensor
    spellings: Tensor

    def __init__(
        self,
        encoder: Encoder,
        reader: RequestReader,
        tags: Sequence[str],
        code_width: int | None,
        base_rates: Tensor,
    ) -> None:
        super().__init__()
        self.encoder = encoder.head or encoder.body
        self.top = encoder.top
        self.has_knowledge, self.has_code = bool(reader.terms), code_width is not None
        self.code_width = code_width or 1
        # One spare row, so that an empty glossary still has a table.
        definitions = encoder.mean_states([*(f"{term.name}: {term.definition}" for term in reader.terms), ""])
        self.knowledge = nn.Embedding.from_pretrained(  # type: ignore[no-untyped-call]
            normalize(definitions, dim=-1), freeze=False
        )
        # Under `top`, the prefixes are states of the same layer as the words, so it can already read them.
        words = self.read_words(reader.template)
        self.knowledge_prefix = Prefix(definitions.shape[1], words, starts_as_identity=bool(self.top))
        self.code_prefix = Prefix(self.code_width, words, starts_as_identity=bool(self.top))

        entries, spellings = spell(tags)
        self.answers = nn.Parameter(_answer_vectors(encoder, [*entries, *NECESSITY_WORDS]))
        self.bias = nn.Parameter(torch.logit(base_rates))
        masks = [index for index, token in enumerate(reader.template) if token == encoder.mask]
        self.register_buffer("masks", torch.tensor(masks))
        self.register_buffer("spellings", torch.tensor(spellings, dtype=torch.long).reshape(-1, TAG_MASKS))

    def forward(self, slots: Tensor, ids: Tensor, code: Tensor, words: Tensor | None = None) -> Tensor:
        """`words` may hold the output of `read_words`, since frozen layers give the same in every epoch."""
        is_word, is_term = slots == Slot.WORD.value, slots == Slot.TERM.value
        is_code, is_token = slots == Slot.CODE.value, slots != Slot.PADDING.value
        if words is None:
            words = self._word_vectors(ids * is_word, is_word)
        joined = words
        if self.has_knowledge:
            knowledge = self.knowledge_prefix(self.knowledge(ids * is_term))
            joined = torch.where(is_term[..., None], knowledge, joined)
        if self.has_code:
            joined = torch.where(is_code[..., None], self.code_prefix(code), joined)
        if self.top:
            at_masks = self.top(joined, is_token, self.masks)
        else:
            at_masks = self.encoder(inputs_embeds=joined, attention_mask=is_token)[0][:, self.masks]
        # Rounding to bf16 would tie tags that are close.
        with torch.autocast(at_masks.device.type, enabled=False):
            return self._answer(at_masks.float())

    @torch.no_grad()
    def read_words(self, words: Sequence[int]) -> Tensor:
        """Return the vectors that one prompt's words have where the prefixes join them."""
        ids = torch.tensor([words], device=self.encoder.device)
        return self._word_vectors(ids, ids >= 0)[0]

    def _word_vectors(self, ids: Tensor, is_word: Tensor) -> Tensor:
        if self.top:
            states: Tensor = self.encoder(input_ids=ids, attention_mask=is_word)[0]
        else:
            states = self.encoder.get_input_embeddings()(ids)
        return states

    def _answer(self, at_masks: Tensor) -> Tensor:
        """Score each tag as a whole, by the mean of its entries' logits at the three masks."""
        spelt = self.answers[self.spellings].flatten(1) / TAG_MASKS
        yes_over_no = self.answers[-1:] - self.answers[-2:-1]
        return at_masks.flatten(1) @ torch.block_diag(spelt, yes_over_no).T + self.bias  # type: ignore[no-untyped-call,no-any-return]


def _answer_vectors(encoder: Encoder, entries: Sequence[str]) -> Tensor:
    """Initialise each entry from its name: as a pretrained head predicts it, or the encoder reads it."""
    names = [" ".join(name_words(entry)) for entry in entries]
    if encoder.head is None:
        mean_states = normalize(encoder.mean_states(names, through_top=True), dim=-1)
        return ANSWER_NORM * (mean_states - mean_states.mean(0))
    table, vocabulary = encoder.word_vectors.weight.detach(), encoder.vocabulary
    pieces = [vocabulary.encode(f" {name}", DEFINITION_TOKENS) or [encoder.mask] for name in names]
    vectors = torch.stack([table[ids].mean(0) for ids in pieces])
    return vectors - vectors.mean(0)
