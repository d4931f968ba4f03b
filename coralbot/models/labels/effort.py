"""Review effort from plain features: the features, the shipped weights, and the causes to show."""

import json
import math
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from coralbot.domain.labels import Effort, FolderRecord, LabelRequest
from coralbot.domain.relations import Relation, folder_of, is_generated
from coralbot.models.labels.related import RelatedChanges, size_of
from coralbot.models.labels.text import code_blocks, split_prose

WEIGHTS_FILE = Path(__file__).with_name("default_effort.json")
BIAS = "bias"

# As much as the graph keeps, so that a whole diff reads like those that were learned from.
MAX_DIFF_CHARACTERS = 6_000
MAX_TITLE_CHARACTERS = 500
MAX_FILES = 300

# A forecast is clearly above the usual if it reaches this, and has this many times the usual odds.
MIN_PROBABILITY_SHOWN = 0.55
MIN_ODDS_RATIO = 2.5
MIN_LINES_AS_CAUSE = 100
MIN_SIZE_RATIO = 2
FOLDER_CHANGES_SHOWN = 10
MIN_FOLDER_CHANGES = 5

_WORD = re.compile(r"\w+")
_CONTROL_FLOW = re.compile(r"(?:\} )?(?:if|for|while|else|switch|case|return)\b")
_ROUTINE_TITLE = re.compile(
    r"\b(?:bump|update|upgrade|revert|typo|remove|drop|backport|rename|clean ?up|format)", re.IGNORECASE
)
_TEST_PATH = re.compile(r"(?<![a-z])(?:tests?|testdata|spec|fixtures?)(?![a-z])", re.IGNORECASE)
_SOURCE_PATH = re.compile(
    r"\.(?:c|cc|cpp|cs|cxx|dart|erl|ex|go|h|hpp|hs|java|js|jsx|kt|lean|lua|m|mm|php|py|rb|rs|scala|swift|ts|tsx|vue)$"
)


def effort_features(request: LabelRequest, prose: str, code: str) -> dict[str, float]:
    """Return the features by name. `prose` and `code` are the parts of the description.

    Bundles hold weights by position, so a new feature goes at the end. Version 0.1.0 had the first eight.
    """
    files, diff = request.files[:MAX_FILES], request.diff[:MAX_DIFF_CHARACTERS]
    size = size_of(request.additions, len(files))
    added, removed = changed_lines(diff, "+"), changed_lines(diff, "-")
    added_words = set(_WORD.findall(" ".join(added)))
    new_words = added_words.difference(_WORD.findall(" ".join(removed)))
    source = [x for x in files if _SOURCE_PATH.search(x) and not _TEST_PATH.search(x) and not is_generated(x)]
    return {
        "files": math.log1p(len(files)),
        "folders": math.log1p(len({folder_of(path) for path in files})),
        "diff_lines": math.log1p(diff.count("\n")),
        "title_length": math.log1p(len(request.title[:MAX_TITLE_CHARACTERS])),
        "prose_length": math.log1p(len(prose)),
        "code_length": math.log1p(len(code)),
        **request.history._asdict(),
        "size": size,
        "size_in_source_files": size * len(source) / max(len(files), 1),
        "lines_removed": math.log1p(request.deletions or 0),
        "new_words": math.log1p(len(new_words)),
        "share_of_new_words": len(new_words) / (len(added_words) + 1),
        "control_flow_lines": math.log1p(len([line for line in added if _CONTROL_FLOW.match(line)])),
        "has_routine_title": 1 if _ROUTINE_TITLE.search(request.title[:MAX_TITLE_CHARACTERS]) else 0,
        # A backfill reads no diffs, and then the size must stand in for them.
        "has_no_diff": 0 if diff else 1,
        "size_without_diff": 0 if diff else size,
    }


def changed_lines(diff: str, sign: str) -> list[str]:
    """Return the lines that a diff adds, for "+", or removes, for "-"."""
    header = f"{sign * 3} "
    return [line[1:].strip() for line in diff.split("\n") if line.startswith(sign) and line[:4] != header]


def features_of(request: LabelRequest) -> dict[str, float]:
    """Return the features with no trained model, which would know the description's template."""
    code = "\n".join(code for _, code in code_blocks(request.body))
    return effort_features(request, split_prose(request.body), code)


@cache
def shipped_weights() -> Mapping[str, float]:
    weights: dict[str, float] = json.loads(WEIGHTS_FILE.read_text())["weights"]
    return weights


def shipped_probability(request: LabelRequest) -> float:
    """Return the chance of feedback by the shipped weights."""
    weights = shipped_weights()
    logit = weights[BIAS] + sum(weights[name] * value for name, value in features_of(request).items())
    return 1 / (1 + math.exp(-logit))


def explained(probability: float, additions: int | None, related: RelatedChanges) -> Effort:
    """Return a forecast of effort, with its causes if it is clearly above the repository's usual.

    The author's record is a feature but never a cause, since the comment must not judge a person.
    """
    usual = related.usual()
    threshold = max(MIN_PROBABILITY_SHOWN, 1 / (1 + math.exp(-usual.log_odds) / MIN_ODDS_RATIO))
    if probability < threshold:
        return Effort(probability, usual.rate)
    is_large = (additions or 0) >= max(MIN_LINES_AS_CAUSE, MIN_SIZE_RATIO * math.expm1(usual.size))
    records = []
    for folder, changes in related.named(Relation.UNDER_FOLDER).items():
        latest = changes[-FOLDER_CHANGES_SHOWN:]
        discussed = len([past for past in latest if past.feedback_at < related.now])
        if len(latest) >= MIN_FOLDER_CHANGES and discussed >= threshold * len(latest):
            records.append(FolderRecord(folder, len(latest), discussed))
    most_discussed = max(records, key=lambda record: record.discussed, default=None)
    return Effort(probability, usual.rate, additions if is_large else None, most_discussed)
