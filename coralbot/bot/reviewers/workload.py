"""Reading what has lately been asked of people, for load balancing on one pull request."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from coralbot.bot.context import PullContext
from coralbot.bot.pool import cached_property
from coralbot.bot.reviewers.candidates import Candidate
from coralbot.domain import DAY, Exclusion
from coralbot.domain.choice import MAX_TURNS, TURN_PERIOD_SECONDS, Workload
from coralbot.domain.relations import folder_of
from coralbot.domain.state import FollowUpKind, ReviewStage
from coralbot.storage.graph import Graph
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

DECLINE_PERIOD_SECONDS = 30 * DAY
# Declining a change in the same folder says more than that someone was busy.
SAME_FOLDER_DECLINES = 4


@dataclass(frozen=True)
class WorkloadReader:
    """Reads the load from the repositories with the keys `repos`, or with None from all."""

    state: BotState
    graph: Graph
    key: PullKey
    context: PullContext
    repos: Collection[str] | None

    def read(self, candidates: Sequence[Candidate], usual_shares: Mapping[str, float]) -> Workload:
        """Return the load as it is now, with each person under their key as a candidate."""
        distinct = (each for each in candidates if each.exclusion is not Exclusion.DUPLICATE)
        known_as = {each.current.key: each.person.key for each in distinct}

        def renamed(counts: Mapping[str, int]) -> dict[str, int]:
            return {known_as.get(key, key): count for key, count in counts.items()}

        def count(*stages: ReviewStage) -> dict[str, int]:
            return renamed(self.state.open_reviews.elsewhere(self.key, self.repos, stages))

        since = self.context.now - TURN_PERIOD_SECONDS
        past = self.state.suggestions.turns(self.key, self.context.is_shadow, since, MAX_TURNS, self.repos)
        turns = [known_as.get(key, graph_key) for key, graph_key in past]
        turns += Counter(count(ReviewStage.IN_FLIGHT)).elements()
        waiting = count(ReviewStage.IN_FLIGHT, ReviewStage.WAITING)
        return Workload(usual_shares, turns, waiting, count(*ReviewStage), renamed(self._declines))

    @cached_property
    def _declines(self) -> Counter[str]:
        folders, declines = set(map(folder_of, self.context.files)), Counter[str]()
        for each in self.state.follow_ups.of_tenant(
            self.key.tenant, self.context.now - DECLINE_PERIOD_SECONDS
        ):
            is_visible = self.repos is None or each.repo in self.repos
            if each.kind is FollowUpKind.DECLINED and is_visible:
                is_here = each.repo == self.key.repo
                declined = self.graph.change(self.context.pull.change.repo, each.number) if is_here else None
                is_alike = declined and not folders.isdisjoint(map(folder_of, declined.files))
                declines[each.person] += SAME_FOLDER_DECLINES if is_alike else 1
        return declines
