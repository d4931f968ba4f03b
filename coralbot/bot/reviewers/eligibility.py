"""Who may be named: the filter that every candidate passes, whatever their source."""

from dataclasses import dataclass

from coralbot.bot.context import PullContext
from coralbot.bot.reviewers.candidates import Candidate, PersonSet
from coralbot.domain import Access, Exclusion
from coralbot.domain.accounts import name_matches
from coralbot.domain.state import Overrides, Preferences

# So many changes and comments, in a tenant with so many reviews, show that someone does not review.
MIN_ACTS_WITHOUT_REVIEW = 10
MIN_TENANT_REVIEWS = 50


@dataclass(frozen=True)
class CandidateFacts:
    """What is known of a person apart from this pull request and their account."""

    preferences: Preferences
    open_reviews: int
    reviews: int
    other_acts: int
    tenant_reviews: int
    is_busy: bool = False
    has_declined: bool = False
    is_erased: bool = False
    is_co_author: bool = False
    is_pool_hidden: bool = False


def exclusion_of(
    candidate: Candidate,
    facts: CandidateFacts,
    context: PullContext,
    overrides: Overrides,
    pool: PersonSet | None,
) -> Exclusion | None:
    """Return why a candidate cannot be named. Until their account is read, only some reasons can be known.

    `pool` holds all who are in a pool for any of the files, and is None if some file is in no pool.
    """
    person, pull, preferences = candidate.current, context.pull, facts.preferences
    if facts.is_erased:
        return Exclusion.ERASED
    if barred := _bar_to_reviewing(candidate, context):
        return barred
    if facts.is_co_author:
        return Exclusion.CO_AUTHOR
    if person.key in overrides.declined and person.key not in context.engaged:
        return Exclusion.WITHDRAWN
    for listed in context.state.posted.listed:
        if person.key in (listed.key, listed.graph_key) and listed.key in context.engaged:
            # The bot's advice was taken, and the comment goes on saying what it was.
            return Exclusion.PASSED if listed.key in overrides.passed else None
    settings = context.settings.reviewers
    limits = [each for each in (preferences.most_open_reviews, settings.max_open) if each is not None]
    is_seen_often = facts.other_acts >= MIN_ACTS_WITHOUT_REVIEW and facts.tenant_reviews >= MIN_TENANT_REVIEWS
    is_outside_pool = pool is not None and person not in pool
    # The private reasons come last and together, so that no public one can tell them apart.
    rules = {
        Exclusion.REVIEWED: person in PersonSet(pull.change.reviewers),
        Exclusion.REQUESTED: person in PersonSet(pull.requested),
        Exclusion.WITHDRAWN: person in PersonSet(pull.withdrawn),
        Exclusion.PASSED: person.key in overrides.passed,
        Exclusion.REFUSED: person.key in overrides.refused,
        Exclusion.POOL_HIDDEN: is_outside_pool and facts.is_pool_hidden,
        Exclusion.OUTSIDE_POOL: is_outside_pool,
        Exclusion.NEVER_REVIEWS: is_seen_often and not facts.reviews,
        Exclusion.NOT_RELEVANT: facts.has_declined,
        Exclusion.NEVER: name_matches(person.login, *settings.never),
        Exclusion.OPTED_OUT: preferences.is_opted_out,
        Exclusion.AWAY: preferences.is_away(context.now),
        Exclusion.AT_LIMIT: any(facts.open_reviews >= limit for limit in limits),
        Exclusion.BUSY: facts.is_busy,
    }
    return next((exclusion for exclusion, applies in rules.items() if applies), None)


def _bar_to_reviewing(candidate: Candidate, context: PullContext) -> Exclusion | None:
    person, account, author = candidate.current, candidate.account, context.pull.change.author
    if person.is_bot:
        return Exclusion.BOT
    if author and person in PersonSet([author]):
        return Exclusion.AUTHOR
    if account is None:
        return None
    if not account.is_active:
        return Exclusion.INACTIVE
    if account.access is Access.NONE:
        return Exclusion.NO_ACCESS
    if not account.is_member and not context.settings.reviewers.outsiders:
        return Exclusion.NOT_A_MEMBER
    is_only_an_owner = candidate.is_owner and candidate.probability is None
    return Exclusion.CANNOT_APPROVE if is_only_an_owner and account.access < Access.WRITE else None
