"""The encoders' inputs. Training and serving both build them here."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from coralbot.domain.labels import LabelRequest, Term
from coralbot.models.labels.dataflow import DataFlow, read_data_flow
from coralbot.models.labels.knowledge import Glossary
from coralbot.models.labels.text import code_blocks, split_prose, strip_boilerplate

MAX_TITLE_CHARACTERS = 500
MAX_BODY_CHARACTERS = 30_000
MAX_FILES = 300

MAX_CHARACTERS_PER_TOKEN = 12
"""More than a token ever averages, so cutting text by this loses nothing and spares tokenising it."""

IRRELEVANT_CODE = DataFlow(("animal", "you", "tell", "green", "river"), (), ())

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


class Slot(IntEnum):
    """What a position of the prompt holds."""

    PADDING = 0
    WORD = 1
    TERM = 2
    CODE = 3


@dataclass(frozen=True)
class Lengths:
    """Limits on the inputs. `text` counts the prompt's tokens; `code` counts the code encoder's."""

    text: int
    terms: int
    code: int
    variables: int


@dataclass(frozen=True)
class Vocabulary:
    """A tokenizer, with the ids that open and close its sequences."""

    tokenizer_json: str
    start: int
    end: int

    def encode(self, text: str, max_tokens: int) -> list[int]:
        cut = text[: max_tokens * MAX_CHARACTERS_PER_TOKEN]
        return list(self._tokenizer.encode(cut, add_special_tokens=False).ids[:max_tokens])

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer: Tokenizer = Tokenizer.from_str(self.tokenizer_json)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # An author who writes "[MASK]" gets its letters, not another mask.
        tokenizer.encode_special_tokens = True
        return tokenizer


@dataclass(frozen=True)
class ParsedRequest:
    """A request, truncated and split into parts. `terms` are indices in the glossary."""

    request: LabelRequest
    title: str
    prose: str
    code: str
    files: tuple[str, ...]
    terms: list[int]


@dataclass(frozen=True)
class CodeInput:
    """The code encoder's input: code tokens, then a node for each variable.

    `attends[i, j]` is whether i may attend to j. Each row of `pooling` makes one prefix vector from the
    encoder's states. Tokens have positions from 1, and nodes have 0.
    """

    ids: Integers
    positions: Integers
    attends: NDArray[np.bool_]
    pooling: Floats


@dataclass(frozen=True)
class Prompt:
    """The network's input for one request: token ids, glossary terms and the code prefix."""

    words: list[int]
    terms: list[int]
    code: Floats | None

    def __len__(self) -> int:
        return len(self.words) + len(self.terms) + (0 if self.code is None else len(self.code))


@dataclass(frozen=True)
class RequestReader:
    """A builder of inputs, stored in bundles. `template` is the hard prompt's ids, masks included."""

    vocabulary: Vocabulary
    code_vocabulary: Vocabulary
    template: list[int]
    lengths: Lengths
    terms: list[Term]
    boilerplate: frozenset[str]
    irrelevant_code: bool = False

    @cached_property
    def _glossary(self) -> Glossary:
        return Glossary(self.terms)

    def read(self, request: LabelRequest) -> ParsedRequest:
        title = _valid_unicode(request.title[:MAX_TITLE_CHARACTERS])
        body = strip_boilerplate(_valid_unicode(request.body[:MAX_BODY_CHARACTERS]), self.boilerplate)
        prose, code = split_prose(body), "\n".join(code for _, code in code_blocks(body))
        files = tuple(_valid_unicode(path) for path in request.files[:MAX_FILES])
        terms = self._glossary.find(f"{title}\n{prose}", self.lengths.terms) if self.terms else []
        return ParsedRequest(request, title, prose, code, files, terms)

    def prompt(self, parsed: ParsedRequest, code: Floats | None) -> Prompt:
        room, encode = self.lengths.text - len(self.template) - 1, self.vocabulary.encode
        words = encode(f" {parsed.title}.", room // 2)
        words += encode(" " + " ".join(parsed.files), room // 4)
        words += encode(f" {parsed.prose}", room - len(words))
        return Prompt([*self.template, *words, self.vocabulary.end], parsed.terms, code)

    def code_input(self, parsed: ParsedRequest) -> CodeInput | None:
        """Return the code encoder's input, or None if the request has no code."""
        if self.irrelevant_code:
            return _graph_guided(IRRELEVANT_CODE, self.code_vocabulary, self.lengths.code)
        request = parsed.request
        flow = read_data_flow(request.body[:MAX_BODY_CHARACTERS], request.diff, self.lengths.variables)
        return _graph_guided(flow, self.code_vocabulary, self.lengths.code) if flow.tokens else None


def _valid_unicode(text: str) -> str:
    """Replace lone surrogates, which JSON and command lines can carry and a tokenizer refuses."""
    return text.encode(errors="replace").decode()


def _graph_guided(flow: DataFlow, vocabulary: Vocabulary, max_tokens: int) -> CodeInput:
    """Build GraphCodeBERT's attention: a variable's node sees its own tokens and its sources."""
    ids = [vocabulary.start]
    spans: list[slice] = []
    for token in flow.tokens:
        pieces = vocabulary.encode(f" {_valid_unicode(token)}", max_tokens)
        if len(ids) + len(pieces) >= max_tokens and spans:
            break
        spans.append(slice(len(ids), len(ids) + len(pieces)))
        ids += pieces
    ids = [*ids[: max_tokens - 1], vocabulary.end]
    kept = [variable for variable, token in enumerate(flow.variables) if token < len(spans)]
    node_of = {variable: len(ids) + index for index, variable in enumerate(kept)}

    size = len(ids) + len(kept)
    attends = np.eye(size, dtype=np.bool_)
    attends[: len(ids), : len(ids)] = True
    attends[[0, len(ids) - 1]] = True
    for variable, node in node_of.items():
        span = spans[flow.variables[variable]]
        attends[node, span] = attends[span, node] = True
    for variable, source in flow.edges:
        if variable in node_of and source in node_of:
            attends[node_of[variable], node_of[source]] = True

    pooling = np.eye(size, dtype=np.float32)[[0, *node_of.values()]]
    pooling[0, : len(ids)] = 1 / len(ids)
    nodes = [0] * len(kept)
    return CodeInput(np.array(ids + nodes), np.array([*range(1, len(ids) + 1), *nodes]), attends, pooling)


def code_arrays(code: CodeInput) -> dict[str, np.ndarray]:
    """Return the code encoder's arguments, as a batch of one."""
    return {name: getattr(code, name)[None] for name in ("ids", "positions", "attends")}


def prompt_arrays(prompts: Sequence[Prompt], code_width: int) -> dict[str, np.ndarray]:
    """Return the network's arguments. Padding comes last, so batching does not change a result."""
    shape = (len(prompts), max(map(len, prompts)))
    slots, ids = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    code = np.zeros((*shape, code_width), np.float32)
    for row, prompt in enumerate(prompts):
        words, known = len(prompt.words), len(prompt.words) + len(prompt.terms)
        ids[row, :known] = prompt.words + prompt.terms
        slots[row, :words] = Slot.WORD
        slots[row, words:known] = Slot.TERM
        if prompt.code is not None:
            slots[row, known : len(prompt)] = Slot.CODE
            code[row, known : len(prompt)] = prompt.code
    return {"slots": slots, "ids": ids, "code": code}
