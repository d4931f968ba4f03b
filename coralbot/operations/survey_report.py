"""The survey's results: tables that hide small groups so that no sum gives them away, and a CSV file."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TextIO

from coralbot.domain.state import Question, Relevance, StockReason
from coralbot.domain.text import format_time
from coralbot.storage.graph.people import TeamSize
from coralbot.storage.state.survey import SurveyStore

MIN_GROUP_SIZE = 5

ANSWERS = {
    Relevance.REVIEW: "C: would review or comment",
    Relevance.INFORM: "B: keep me informed",
    Relevance.NONE: "A: not relevant",
}
OTHER_REASON = "another reason, or none"
SIZES = ("small (under 25 developers)", "medium (25 to 100)", "large (over 100)")

_Groups = tuple[list[Question], ...]


COLUMNS = (
    *("person", "repository", "number", "developers", "asked_at", "answered_at"),
    *("answer", "stock_reason", "reason", "consented_at", "consent"),
)

# In some locales a spreadsheet splits at semicolons, and then takes no notice of these quotes.
_FORMULA_START = re.compile(r'(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


@dataclass(frozen=True)
class SurveyRow:
    """One row of a table: `count` answers out of `of`. Both are None if the group is hidden."""

    name: str
    count: int | None = None
    of: int | None = None

    @property
    def share(self) -> float | None:
        return self.count / self.of if self.count is not None and self.of else None


@dataclass(frozen=True)
class SurveyReport:
    """The survey's totals and its three tables."""

    asked: int
    answered: int
    answers: list[SurveyRow]
    reasons: list[SurveyRow]
    precision: list[SurveyRow]


def survey_report(questions: Sequence[Question], developers: Mapping[str, int]) -> SurveyReport:
    """Tabulate the answers. `developers` gives the number of developers in each repository."""
    answered = [each for each in questions if each.relevance]
    by_answer = {name: [each for each in answered if each.relevance is key] for key, name in ANSWERS.items()}
    answers = _shares(by_answer)
    hidden = {row.name for row in answers if row.count is None}

    negative = by_answer[ANSWERS[Relevance.NONE]]
    by_reason = {
        str(reason or OTHER_REASON): [each for each in negative if each.stock_reason is reason]
        for reason in (*StockReason, None)
    }
    reasons, precision = _shares(by_reason), _precision(answered, developers)
    # A table that would add up to a hidden row is hidden whole.
    if ANSWERS[Relevance.NONE] in hidden:
        reasons = [SurveyRow(row.name) for row in reasons]
    if ANSWERS[Relevance.REVIEW] in hidden:
        precision = [SurveyRow(row.name) for row in precision]
    return SurveyReport(len(questions), len(answered), answers, reasons, precision)


def size_of(developers: int) -> str:
    small, medium, large = SIZES
    if developers < 25:
        return small
    return medium if developers <= 100 else large


def _shares(groups: Mapping[str, list[Question]]) -> list[SurveyRow]:
    hidden = _rows_to_hide({name: (group,) for name, group in groups.items()})
    total = sum(map(len, groups.values()))
    return [
        SurveyRow(name) if name in hidden else SurveyRow(name, len(group), total)
        for name, group in groups.items()
    ]


def _precision(answered: Sequence[Question], developers: Mapping[str, int]) -> list[SurveyRow]:
    """Return the share who would review, by size of repository. Each row reveals them and the rest."""
    rows: dict[str, _Groups] = {size: ([], []) for size in SIZES}
    for each in answered:
        willing, rest = rows[size_of(developers.get(each.repo, 0))]
        (willing if each.relevance is Relevance.REVIEW else rest).append(each)
    hidden = _rows_to_hide(rows)
    return [
        SurveyRow(size) if size in hidden else SurveyRow(size, len(willing), len(willing) + len(rest))
        for size, (willing, rest) in rows.items()
    ]


def _rows_to_hide(rows: Mapping[str, _Groups]) -> set[str]:
    """Return the rows with a small group, and enough others that no column's sum reveals one."""
    hidden = {name for name, row in rows.items() if any(map(_is_small, row))}
    spare = (name for name, row in rows.items() if name not in hidden and any(row))
    for name in sorted(spare, key=lambda name: sum(map(len, rows[name]))):
        if _leaks(rows[each] for each in hidden):
            hidden.add(name)
    return set(rows) if _leaks(rows[each] for each in hidden) else hidden


def _leaks(hidden: Iterable[_Groups]) -> bool:
    columns = zip(*hidden, strict=True)
    return any(_is_small([each for group in column for each in group]) for column in columns)


def _is_small(group: Iterable[Question]) -> bool:
    """Return whether a group has too few people to show. One person may give many answers."""
    return 0 < len({each.person for each in group}) < MIN_GROUP_SIZE


def write_answers(
    questions: Iterable[Question], survey: SurveyStore, repos: Mapping[str, TeamSize], out: TextIO
) -> None:
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    for each in questions:
        # They may have withdrawn a moment ago.
        if consent := survey.consent(each.person):
            name, developers = repos.get(each.repo, (each.repo, None))
            cells = (
                *(each.person, name, each.number, developers),
                *(format_time(each.asked_at), format_time(each.answered_at)),
                *(each.relevance, each.stock_reason, each.reason, format_time(consent.at), consent.wording),
            )
            writer.writerow(map(_as_text, cells))


def _as_text(cell: object) -> str:
    return "" if cell is None else _FORMULA_START.sub(r"\1'", " ".join(str(cell).split()))
