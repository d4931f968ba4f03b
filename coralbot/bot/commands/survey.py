"""The survey's commands: survey on, survey off and feedback."""

import re
from typing import NamedTuple

from coralbot.bot.commands.command import PREFIX, STORED, Answer, CommandComment, Invocation, Unclear
from coralbot.bot.messages import replies
from coralbot.bot.writer import Plan, Reply
from coralbot.domain import Exclusion, Timestamp
from coralbot.domain.state import Relevance, StockReason, area_of
from coralbot.storage.state import BotState

MAX_REASON_LENGTH = 1_000

FEEDBACK_PATTERN = (
    r"feedback[\s:,]+[`(\"]?([abc])(?!\w|['\u2019|/.,+#-]\w|[+#])([`)\"]?(?:[.,:;!]|\s+-+(?=\s))?)(.*)"
)
# "A or B", "B/C", "C?", "A, maybe B".
_DOUBT = re.compile(
    r"\?|(?:[/|&+,\s-]|(?i:or|and|maybe|perhaps|to)\s)*(?:[BC](?![\w+#'])|[Aabc]\W*$)|(?i:or)\b"
)
_NEVER_AFTER_ARTICLE = re.compile(
    r"(i|we|it|this|that|these|the|my|our|as|because|since|for|sorry|not (relevant|my|for))(?![\w-])"
)
WHICH_ANSWER = (
    "Is your answer A (not relevant), B (keep me informed) or C (I would review it)? Nothing was stored. "
    f"Give one letter, with a colon before any reason, as in `{PREFIX} feedback C: my area`."
)
_STOCK_REASONS = {
    StockReason.MOVED_ON: r"(i |i've |i have |has |have )?moved[ -]on",
    StockReason.NEVER_REVIEWS: r"(i )?never[ -]reviews?",
    StockReason.NEEDS_NO_REVIEWER: r"(it |this )?needs?[ -]no[ -]review(ers?)?",
}


class Feedback(NamedTuple):
    """An answer to the survey's question. `reason` is as written, on one line."""

    relevance: Relevance
    stock_reason: StockReason | None = None
    reason: str = ""


def read_feedback(match: re.Match[str], _: Timestamp) -> Feedback:
    letter, separator, reason = match[1], match[2], match[3].strip()
    relevance = Relevance(letter.upper())
    if len(reason) > MAX_REASON_LENGTH:
        raise Unclear(f"A reason may have at most {MAX_REASON_LENGTH:,} characters, so nothing was stored.")
    opening = reason.strip('`"(').lower().replace("\u2019", "'")
    stock = next((each for each, form in _STOCK_REASONS.items() if re.match(rf"{form}\b", opening)), None)
    # In "a bit outside my area", the letter is an article.
    runs_on = not separator and reason[:1].isalnum() and not (stock or _NEVER_AFTER_ARTICLE.match(opening))
    if (relevance is Relevance.NONE and runs_on) or _DOUBT.match(reason):
        raise Unclear(WHICH_ANSWER)
    return Feedback(relevance, stock if relevance is Relevance.NONE else None, reason)


def join(invocation: Invocation) -> Answer:
    """Store a consent, which counts only once its wording is on the page. Many may share one copy of it."""
    comment = invocation.comment
    if not invocation.context.has_said(replies.CONSENT):
        reply = Reply(replies.consent_marker(comment.note.id), replies.CONSENT)
        invocation.writer.apply(Plan(reply=reply, is_for_guest=comment.is_by_guest))
    if not invocation.context.has_said(replies.CONSENT):
        return Answer(outcome="refused: the consent's wording could not be shown", is_understood=False)
    invocation.state.survey.join(comment.author.key, replies.CONSENT, comment.note)
    return STORED


def withdraw(state: BotState, comment: CommandComment, _: None) -> None:
    if state.survey.consent(comment.author.key):
        state.decisions.forget_drops(comment.author.key, (Exclusion.NOT_RELEVANT, Exclusion.LOWERED))
    state.survey.withdraw(comment.author.key, comment.note)


def store_feedback(invocation: Invocation) -> Answer:
    """Store an answer. No outcome tells what it was, since decisions outlive a withdrawal."""
    comment, key, feedback = invocation.comment, invocation.writer.key, invocation.argument
    if comment.author.key not in invocation.state.survey.asked_on(key):
        return invocation.decline(replies.NOT_ASKED, "refused: they have no question here")
    area = area_of(invocation.context.files) if feedback.relevance is Relevance.NONE else []
    invocation.state.survey.put_answer(key, comment.author.key, comment.note, feedback, area)
    return STORED
