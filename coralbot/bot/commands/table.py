"""The table of commands. Parsing, help, permission and effect all come from a command's row."""

from coralbot.bot.commands import preferences, reviewers, survey
from coralbot.bot.commands.command import PREFIX, Answer, Command, Invocation, Scope
from coralbot.bot.commands.preferences import set_preference


def help_text(has_survey: bool = False) -> str:
    def table(scope: Scope) -> str:
        listed = [each for each in COMMANDS if each.summary and (has_survey or not each.needs_survey)]
        rows = [
            f"| `{f'{PREFIX} {each.usage}'.strip()}` | {each.summary} |"
            for each in listed
            if each.scope is scope
        ]
        return "\n".join(["| Command | What it does |", "|---|---|", *rows])

    return (
        f"Start a line of a new comment with one of these.\n\n{table(Scope.PULL_REQUEST)}\n\n"
        "Those are for the author and people with write access. "
        f"This one is for those who are suggested or requested.\n\n{table(Scope.OWN_REVIEW)}\n\n"
        f"These are for anyone, and hold in every repository.\n\n{table(Scope.SELF)}"
    )


def _show_help(invocation: Invocation) -> Answer:
    return Answer(help_text(invocation.has_survey))


def _give_hint(invocation: Invocation) -> Answer:
    return invocation.decline(invocation.argument, "not understood")


COMMANDS = (
    Command(
        "suggest", Scope.PULL_REQUEST, r"(-?\d+)?", usage="",
        summary="Suggests reviewers. Add a number for more or fewer",
        read=reviewers.read_count, run=reviewers.suggest,
    ),
    Command(
        "next", Scope.PULL_REQUEST, "next", usage="next",
        summary="Suggests other people",
        run=reviewers.suggest_others, recall=reviewers.recall_others,
    ),
    Command(
        "why", Scope.PULL_REQUEST, r"why (?:not )?@?((?a:\w[\w.-]*)(?:\[bot\])?)", usage="why @login",
        summary="Says why someone is suggested, or is not",
        read=lambda match, _: match[1], run=reviewers.explain,
    ),
    Command(
        "assign", Scope.PULL_REQUEST, "assign", usage="assign",
        summary="Requests reviews from those suggested",
        run=reviewers.assign,
    ),
    Command(
        "pass", Scope.OWN_REVIEW, "pass", usage="pass",
        summary="Hands the review on to the next person",
        run=reviewers.hand_on,
    ),
    Command("help", Scope.PULL_REQUEST, "help", usage="help", summary="Shows this list", run=_show_help),
    Command(
        "opt-out", Scope.SELF, "opt-out", usage="opt-out",
        summary="Stops suggesting you, until `opt-in`",
        store=set_preference("is_opted_out", lambda _: True),
    ),
    Command(
        "opt-in", Scope.SELF, "opt-in", usage="opt-in",
        store=set_preference("is_opted_out", lambda _: False),
    ),
    Command(
        "away", Scope.SELF, "away(?: (.*))?", usage="away until DATE",
        summary="Stops suggesting you to the end of that day in UTC, or until `back`",
        read=preferences.read_absence, store=set_preference("away_until", lambda absence: absence.until),
        run=preferences.confirm_absence,
    ),
    Command("back", Scope.SELF, "back", usage="back", store=set_preference("away_until", lambda _: None)),
    Command(
        "limit", Scope.SELF, "limit(?: (.*))?", usage="limit N",
        summary="Passes over you while N reviews wait for you, until `limit off`",
        read=preferences.read_limit, store=set_preference("most_open_reviews", lambda limit: limit),
    ),
    Command(
        "survey-on", Scope.SELF, "survey on", usage="survey on", hint="survey on` or `survey off",
        summary="Lets the bot ask you, at most weekly, if a suggestion was right, until `survey off`",
        run=survey.join, needs_survey=True,
    ),
    Command("survey-off", Scope.SELF, "survey off", usage="survey off", store=survey.withdraw),
    Command(
        "feedback", Scope.SELF, survey.FEEDBACK_PATTERN, usage="feedback A", hint="feedback A`, `B` or `C",
        summary="Answers that question, with A, B or C and any reason",
        read=survey.read_feedback, run=survey.store_feedback, recall=survey.store_feedback,
        is_verbatim=True, needs_survey=True,
    ),
)  # fmt: skip

UNCLEAR = Command("unclear", Scope.NOTHING, pattern="", usage="", run=_give_hint, recall=_give_hint)
"""Stands for a line that was meant as a command. Its argument is the hint."""
