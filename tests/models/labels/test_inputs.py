from dataclasses import replace

import numpy as np
import pytest
import torch

from coralbot.cli.label_options import LabelOptions
from coralbot.domain.labels import LabelRequest, Term
from coralbot.models.labels.answers import as_labels, nearest_label, spell
from coralbot.models.labels.changes import paths_in
from coralbot.models.labels.inputs import Slot, code_arrays, prompt_arrays
from coralbot.training.device import training_device
from coralbot.training.labels.fit import untrained
from coralbot.training.labels.loop import as_tensors
from coralbot.training.labels.presets import PRESETS, ablate
from tests.label_histories import diff_of
from tests.tiny_encoder import write_tiny_encoder

TERMS = [Term("ledger", "A book of accounts."), Term("refund", "Money paid back.")]
TEMPLATE = "- [ ] I have read the contributing guide"
DIFF = diff_of("billing.py", "a = 1", "b = a", "c = 2", "d = c")
REQUESTS = [
    LabelRequest(str(number), "Cache refunds", f"{TEMPLATE}\n\nTry {'x' * number}", DIFF, tags=("billing",))
    for number in range(24)
]


def build(encoder, design="a", requests=REQUESTS):
    preset = ablate(replace(PRESETS["default"], encoder=encoder), design)
    return untrained(requests, len(requests), ["billing", "auth"], TERMS, preset)


@pytest.fixture(scope="module")
def eager(encoder):
    return build(encoder)


@torch.no_grad()
def logits(eager, *prompts):
    arrays = prompt_arrays(prompts, eager.network.code_width)
    return eager.network.to(training_device()).eval()(**as_tensors(arrays, training_device())).cpu()


def test_a_prompt_holds_words_then_knowledge_then_code(eager):
    slots = prompt_arrays(eager.prompts[:1], eager.network.code_width)["slots"][0].tolist()
    assert slots == sorted(slots)
    assert (slots.count(Slot.TERM), slots.count(Slot.CODE)) == (1, 1 + 4 + 2)


def test_there_are_four_masks_whatever_the_author_writes(eager):
    reader = eager.reader
    words = reader.prompt(reader.read(LabelRequest("1", "[MASK]", "[MASK] [SEP]")), None).words
    mask = words[eager.network.masks[0]]
    assert [place for place, word in enumerate(words) if word == mask] == eager.network.masks.tolist()
    assert (words.count(mask), words.count(reader.vocabulary.end)) == (4, 1)


def test_the_template_is_not_read(eager):
    assert eager.parsed[3].prose == "Try xxx"


def test_long_text_is_cut_to_the_presets_length(eager):
    reading = eager.reader.read(LabelRequest("1", "t " * 900, "b " * 90_000, files=("a/b.py",) * 9_000))
    assert len(eager.reader.prompt(reading, None)) == eager.reader.lengths.text


def test_the_masks_see_both_prefixes(eager):
    prompt = eager.prompts[0]
    for altered in (replace(prompt, terms=[0]), replace(prompt, code=-prompt.code)):
        assert not torch.equal(logits(eager, prompt), logits(eager, altered))


def test_a_prompt_is_answered_the_same_alone_and_in_a_padded_batch(eager):
    short, long = eager.prompts[0], eager.prompts[-1]
    assert len(short) < len(long)
    torch.testing.assert_close(logits(eager, short, long)[:1], logits(eager, short))


def test_a_node_attends_only_to_itself_its_token_and_where_its_value_comes_from(encoder):
    eager = build(encoder, requests=[LabelRequest("1", "", diff=diff_of("x.py", "b = a", "c = b"))])
    code = eager.reader.code_input(eager.parsed[0])
    # The start, "b = a c = b" and the end, then nodes for b, a, c and b.
    assert code.positions.tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0, 0]
    seen = [np.flatnonzero(row).tolist() for row in code.attends[8:]]
    assert seen == [[1, 8, 9], [3, 9], [4, 10, 11], [6, 8, 11]]


def test_the_code_encoder_is_frozen_and_follows_the_graph(tmp_path):
    # Code is read by the layers below those that are tuned.
    eager = build(write_tiny_encoder(tmp_path, layers=PRESETS["default"].top_layers + 1))
    code = eager.reader.code_input(eager.parsed[0])
    unguided = replace(code, attends=code.attends | (code.positions == 0))
    states = [
        eager.code_encoder(**as_tensors(code_arrays(each), training_device())) for each in (code, unguided)
    ]
    assert not torch.equal(*states)
    assert not states[0].requires_grad


def test_code_is_not_read_where_training_had_next_to_none(encoder):
    eager = build(encoder, requests=REQUESTS[:3])
    assert eager.code_encoder is None
    assert all(prompt.code is None for prompt in eager.prompts)


def test_each_ablation_takes_away_its_own_part(encoder, eager):
    a = eager.prompts[0]
    b, c, d, e = (build(encoder, design).prompts[0] for design in "bcde")
    assert (a.terms, b.terms, c.terms, d.terms, e.terms) == ([1], [], [], [], [])
    assert a.words == b.words == d.words == e.words != c.words
    assert e.code is None
    assert len(a.code) == len(b.code) == len(c.code) != len(d.code)


@pytest.mark.parametrize(
    ("preset", "glossaries", "code_encoder", "parts"),
    [
        ("default", (), None, (False, False)),
        ("default", ("terms.jsonl",), None, (True, False)),
        ("default", (), "a/model", (False, True)),
        ("paper", (), None, (True, True)),
    ],
)
def test_a_prefixs_option_adds_it_to_the_default_preset(preset, glossaries, code_encoder, parts):
    chosen = LabelOptions(preset, None, code_encoder, None, glossaries, (), (), 50).preset
    assert (chosen.has_knowledge, chosen.has_code) == parts


def test_related_tags_share_words_and_no_two_are_spelt_alike():
    tags = ["docker", "docker-compose", "docker/compose", "Docker", "a-b-c-d", "a-b-c-e", "-"]
    entries, spellings = spell(tags)
    assert [entries[entry] for entry in spellings[1]] == ["docker", "compose", "docker-compose"]
    assert spellings[0][0] == spellings[1][0]
    assert len(set(map(tuple, spellings))) == len(tags)


@pytest.mark.parametrize(
    ("tag", "labels", "expected"),
    [
        ("bug", ["Bug", "bug"], "bug"),
        ("area/billing", ["Area: Billing", "area/build"], "Area: Billing"),
        ("translation", ["translations"], "translations"),
        ("area/api", ["area/app"], "area/api"),
        ("affects-release-1.2", ["affects-release-1.3"], "affects-release-1.2"),
        ("component/ui", ["component/ci"], "component/ui"),
        ("area/provider/eks", ["area/provider/aks"], "area/provider/eks"),
        ("c++", ["c#", "c"], "c++"),
    ],
)
def test_edit_distance_finds_the_repositorys_own_spelling_and_nothing_further(tag, labels, expected):
    assert nearest_label(tag, labels) == expected


def test_two_tags_that_are_one_label_are_given_once():
    assert as_labels([("Bug", 0.6), ("ui", 0.3), ("bug", 0.1)], ["bug"]) == (("bug", 0.6), ("ui", 0.3))


def test_paths_are_read_from_a_diff():
    binary = "diff --git a/a b.png b/a b.png\nBinary files differ\n"
    assert paths_in(diff_of("src/x.py", "a = 1") + binary) == ["src/x.py", "a b.png"]


@pytest.mark.parametrize(
    ("header", "path"),
    [
        ("diff --git i/src/x.py w/src/x.py\n--- i/src/x.py\n+++ w/src/x.py\n", "src/x.py"),
        ("diff --git src/x.py src/x.py\n--- src/x.py\n+++ src/x.py\n", "src/x.py"),
        ("diff --git a/gone.py b/gone.py\n--- a/gone.py\n+++ /dev/null\n", "gone.py"),
        ('--- "a/docs/caf\\303\\251.md"\n+++ "b/docs/caf\\303\\251.md"\n', "docs/caf\\303\\251.md"),
    ],
)
def test_paths_are_read_however_git_is_set_to_print_them(header, path):
    assert paths_in(header) == [path]
