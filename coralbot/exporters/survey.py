"""The survey's questions and answers as CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import TextIO

from coralbot.domain.survey import Question
from coralbot.domain.text import format_time
from coralbot.storage.graph.people import TeamSize
from coralbot.storage.state.survey import SurveyStore

COLUMNS = (
    *("person", "repository", "number", "developers", "asked_at", "answered_at"),
    *("answer", "stock_reason", "reason", "consented_at", "consent"),
)

# In some locales a spreadsheet splits at semicolons, and then takes no notice of these quotes.
_FORMULA_START = re.compile(r'(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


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
