"""When the bot stays quiet, whoever would be named. These rules come before any ranking."""

from coralbot.bot.context import PullContext
from coralbot.config.reviewers import Mode
from coralbot.domain import Intent, SkipReason

# Well under the cap on all writes, so that commands still work afterwards.
MAX_UNASKED_WRITES = 30


def skip_reason(context: PullContext) -> SkipReason | None:
    """Return the first reason to write nothing, or None if reviewers should be suggested."""
    pull = context.pull
    if context.intent is Intent.RECORD and not context.is_asked:
        return SkipReason.NOT_ASKED
    if pull.is_locked:
        return SkipReason.LOCKED
    if pull.change.closed_at is not None:
        return SkipReason.CLOSED
    if not context.is_asked and (reason := _reason_to_wait_for_a_command(context)):
        return reason
    if not context.are_settings_known:
        return SkipReason.BAD_SETTINGS
    if not context.files:
        return SkipReason.IGNORED_PATHS if pull.change.files else SkipReason.NO_FILES
    if _count_files(context) > context.settings.reviewers.most_files:
        return SkipReason.TOO_MANY_FILES
    return None


def _reason_to_wait_for_a_command(context: PullContext) -> SkipReason | None:
    change, state, ignore = context.pull.change, context.state, context.settings.ignore
    is_push_without_comment = context.comment is None and context.intent is Intent.REFRESH
    rules = {
        SkipReason.COMMAND_MODE: context.settings.mode is Mode.COMMAND,
        SkipReason.DRAFT: change.is_draft,
        SkipReason.BY_BOT: change.is_by_bot,
        SkipReason.IGNORED_AUTHOR: change.author is not None and ignore.covers_author(change.author.login),
        SkipReason.IGNORED_TITLE: ignore.covers_title(change.title),
        SkipReason.IGNORED_BRANCH: ignore.covers_branches(change),
        SkipReason.DELETED: context.comment is None and state.comment_id is not None,
        SkipReason.UNDER_REVIEW: is_push_without_comment and bool(context.reviewers),
        SkipReason.OLD: is_push_without_comment and not context.is_starting and not state.has_abstained,
        SkipReason.CAPPED: state.writes >= MAX_UNASKED_WRITES,
        SkipReason.OUTSIDER_CAPPED: context.is_author_capped,
    }
    return next((reason for reason, applies in rules.items() if applies), None)


def _count_files(context: PullContext) -> int:
    """A moved file is listed twice, and a list that the forge cut short lacks at least one."""
    files = set(context.files)
    moved = [old for old, new in context.pull.change.renames if old in files and new in files]
    count = len(files) - len(moved)
    return count + 1 if context.pull.is_partial else count
