"""The survey's tables, with small groups hidden so that no sum gives them away."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from coralbot.domain.survey import Question, Relevance, StockReason

MIN_GROUP_SIZE = 5

ANSWERS = {
    Relevance.REVIEW: "C: would review or comment",
    Relevance.INFORM: "B: keep me informed",
    Relevance.NONE: "A: not relevant",
}
OTHER_REASON = "another reason, or none"
SIZES = ("small (under 25 developers)", "medium (25 to 100)", "large (over 100)")

_Row = tuple[list[Question], ...]


@dataclass(frozen=True)
class SurveyRow:
    """`count` answers out of `of`. Both are None where the group is hidden."""

    name: str
    count: int | None = None
    of: int | None = None

    @property
    def share(self) -> float | None:
        return self.count / self.of if self.count is not None and self.of else None


@dataclass(frozen=True)
class SurveyReport:
    asked: int
    answered: int
    answers: list[SurveyRow]
    reasons: list[SurveyRow]
    precision: list[SurveyRow]


def report_on(questions: Sequence[Question], developers: Mapping[str, int]) -> SurveyReport:
    """`developers` counts them by repository. A table that would add up to a hidden line is hidden whole."""
    answered = [each for each in questions if each.relevance]
    by_answer = {name: [each for each in answered if each.relevance is key] for key, name in ANSWERS.items()}
    answers = _shares(by_answer)
    hidden = {line.name for line in answers if line.count is None}

    negative = by_answer[ANSWERS[Relevance.NONE]]
    by_reason = {
        str(reason or OTHER_REASON): [each for each in negative if each.stock_reason is reason]
        for reason in (*StockReason, None)
    }
    return SurveyReport(
        len(questions),
        len(answered),
        answers,
        list(map(SurveyRow, by_reason)) if ANSWERS[Relevance.NONE] in hidden else _shares(by_reason),
        list(map(SurveyRow, SIZES))
        if ANSWERS[Relevance.REVIEW] in hidden
        else _precision(answered, developers),
    )


def size_of(developers: int) -> str:
    return SIZES[(developers >= 25) + (developers > 100)]


def _shares(groups: Mapping[str, list[Question]]) -> list[SurveyRow]:
    hidden, total = (
        _to_hide({name: (group,) for name, group in groups.items()}),
        sum(map(len, groups.values())),
    )
    return [
        SurveyRow(name) if name in hidden else SurveyRow(name, len(group), total)
        for name, group in groups.items()
    ]


def _precision(answered: Sequence[Question], developers: Mapping[str, int]) -> list[SurveyRow]:
    """Each line tells of two groups: those who would review, and the rest."""
    rows: dict[str, _Row] = {size: ([], []) for size in SIZES}
    for each in answered:
        rows[size_of(developers.get(each.repo, 0))][each.relevance is not Relevance.REVIEW].append(each)
    hidden = _to_hide(rows)
    return [
        SurveyRow(size) if size in hidden else SurveyRow(size, len(willing), len(willing) + len(rest))
        for size, (willing, rest) in rows.items()
    ]


def _to_hide(rows: Mapping[str, _Row]) -> set[str]:
    """Each column's sum is public, so what is hidden of a column must itself be no small group."""
    hidden = {name for name, row in rows.items() if any(map(_is_small, row))}
    spare = (name for name, row in rows.items() if name not in hidden and any(row))
    for name in sorted(spare, key=lambda name: sum(map(len, rows[name]))):
        if _leaks(rows[each] for each in hidden):
            hidden.add(name)
    return set(rows) if _leaks(rows[each] for each in hidden) else hidden


def _leaks(hidden: Iterable[_Row]) -> bool:
    columns = zip(*hidden, strict=True)
    return any(_is_small([each for group in column for each in group]) for column in columns)


def _is_small(group: Iterable[Question]) -> bool:
    """People are counted, since one person may give many answers."""
    return 0 < len({each.person for each in group}) < MIN_GROUP_SIZE
