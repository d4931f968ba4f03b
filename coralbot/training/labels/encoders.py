"""Pretrained encoders, from the hub or a folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForMaskedLM, AutoTokenizer
from transformers.utils import logging

from coralbot.domain import UserError
from coralbot.models.labels.inputs import Vocabulary
from coralbot.training.device import mixed_precision
from coralbot.training.labels.presets import MASK

DEFINITION_TOKENS = 50
BATCH_SIZE = 32
# The model types whose layers `TopLayers` can run.
SPLITTABLE = ("bert", "roberta", "xlm-roberta")


class TopLayers(nn.ModuleList):
    """The last layers of a BERT, run apart from the layers below them."""

    def forward(self, states: Tensor, is_token: Tensor, wanted: Tensor | None = None) -> Tensor:
        """Return the final states at the wanted positions, which are all that the last layer computes."""
        for number, layer in enumerate(self, start=1):
            queries = states[:, wanted] if wanted is not None and number == len(self) else states
            states = _run_layer(layer, queries, states, is_token)
        return states


def _run_layer(layer: Any, queries: Tensor, states: Tensor, is_token: Tensor) -> Tensor:
    attention = layer.attention.self
    query, key, value = (
        projected.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)
        for projected in (attention.query(queries), attention.key(states), attention.value(states))
    )
    attended = scaled_dot_product_attention(query, key, value, is_token[:, None, None])
    output: Tensor = layer.feed_forward_chunk(
        layer.attention.output(attended.transpose(1, 2).flatten(2), queries)
    )
    return output


@dataclass(frozen=True)
class Encoder:
    """A pretrained encoder. `head` is `body` with its masked-language head, less the decoder, or None.

    `top` holds the layers that were split off `body`, if any. Then `body` is frozen.
    """

    body: Any
    top: TopLayers
    head: Any | None
    vocabulary: Vocabulary
    mask: int

    @property
    def word_vectors(self) -> nn.Embedding:
        embedding: nn.Embedding = self.body.get_input_embeddings()
        return embedding

    def template(self, prompt: str) -> list[int]:
        first, *others = (self.vocabulary.encode(part.rstrip(), len(part)) for part in prompt.split(MASK))
        return [self.vocabulary.start, *first, *(token for part in others for token in (self.mask, *part))]

    @torch.no_grad()
    def mean_states(self, texts: Sequence[str], through_top: bool = False) -> Tensor:
        """Return each text's mean hidden state after `body`, or after `top` too."""
        vocabulary, device = self.vocabulary, self.body.device
        rows = [
            torch.tensor([vocabulary.start, *vocabulary.encode(text, DEFINITION_TOKENS), vocabulary.end])
            for text in texts
        ]
        means = torch.zeros(len(rows), self.body.config.hidden_size, device=device)
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]))
        for start in range(0, len(order), BATCH_SIZE):
            batch = order[start : start + BATCH_SIZE]
            ids = pad_sequence([rows[row] for row in batch], batch_first=True, padding_value=-1).to(device)
            is_token = ids >= 0
            with mixed_precision(device):
                states = self.body(input_ids=ids * is_token, attention_mask=is_token)[0]
                states = (self.top(states, is_token) if through_top else states).float()
            means[batch] = (states * is_token[..., None]).sum(1) / is_token.sum(1, keepdim=True)
        return means


def load_encoder(name: str, max_tokens: int, top_layers: int = 0) -> Encoder:
    """Load an encoder. A BERT without a masked-language head has its last `top_layers` split off."""
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(name)
        # Hub kernels are native code fetched at run time, and one built for CUDA cannot be exported.
        model, loading = AutoModelForMaskedLM.from_pretrained(
            name, output_loading_info=True, dtype=torch.float32, use_kernels=False
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the encoder {name!r}: {str(error).splitlines()[0]} "
            "Name a BERT-like model on the hub, or a folder that holds one."
        ) from error
    if None in (tokenizer.mask_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id):
        raise UserError(f"The encoder {name!r} lacks a mask, start or end token. Name a BERT-like model.")
    if (positions := model.config.max_position_embeddings) < max_tokens:
        raise UserError(f"The encoder {name!r} reads {positions} tokens, and this preset needs {max_tokens}.")

    # Sentence encoders are saved without the head, and would be given a random one.
    has_head = not loading["missing_keys"]
    decoder = next(path for path, part in model.named_modules() if part is model.get_output_embeddings())
    model.set_submodule(decoder, nn.Identity())
    vocabulary = Vocabulary(
        tokenizer.backend_tokenizer.to_str(), tokenizer.cls_token_id, tokenizer.sep_token_id
    )
    body, top = model.eval().base_model, TopLayers()
    if top_layers and not has_head and model.config.model_type in SPLITTABLE:
        top.extend(body.encoder.layer[-top_layers:])
        del body.encoder.layer[-top_layers:]
        body.requires_grad_(False)
    return Encoder(body, top, model if has_head else None, vocabulary, tokenizer.mask_token_id)
