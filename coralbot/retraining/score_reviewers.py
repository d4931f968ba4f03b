"""Marking rankers on changes that none of them has seen."""

from collections.abc import Sequence
from functools import cache

from coralbot.domain import Change, Person, Suggestion
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import neighbourhood_of
from coralbot.retraining.verdict import GateScores
from coralbot.storage.graph import Graph
from coralbot.training.exposure import Exposures
from coralbot.training.holdout import MAX_VALIDATION_CHANGES

RANKED = 10


def score_rankers(
    graph: Graph, unseen: Sequence[Change], prompts: Exposures, candidate: Ranker, current: Ranker | None
) -> dict[str, GateScores]:
    """Each change is ranked as it was opened.

    Those whom the bot named are struck from the ranking and from the reviewers alike, so a ranker neither
    gains nor loses by agreeing with the bot.
    """
    person_of = cache(lambda node: graph.nodes.identity(node, Person))
    ranks: list[list[float]] = [[], [], []]
    errors: list[list[float]] = [[], [], []]
    for change in [change for change in unseen if prompts.organic_reviewers(change)][
        -MAX_VALIDATION_CHANGES:
    ]:
        with graph.snapshot():
            evidence = gather_evidence(neighbourhood_of(graph, change, change.created_at))
            struck, organic_reviewers = prompts.exposed(change), prompts.organic_reviewers(change)
            # By node, since imported history and a forge may have different keys for one person.
            truth = {
                graph.nodes.find_identity(each) for each in change.reviewers if each.key in organic_reviewers
            }
            for place, ranker in enumerate((candidate, current, Ranker())):
                if ranker and evidence:
                    listed = ranker.rank(evidence, person_of)
                    ranking = [(node, each) for node, each in listed if each.person.key not in struck][
                        :RANKED
                    ]
                    ranks[place].append(_reciprocal_rank(ranking, truth))
                    errors[place].append(_squared_error(ranking, truth))
    return {
        "MRR": GateScores(ranks[0], ranks[1], ranks[2]),
        "probability error": GateScores(errors[0], errors[1], errors[2], is_error=True),
    }


def _reciprocal_rank(ranking: list[tuple[int, Suggestion]], truth: set[int]) -> float:
    return next((1 / rank for rank, (node, _) in enumerate(ranking, 1) if node in truth), 0)


def _squared_error(ranking: list[tuple[int, Suggestion]], truth: set[int]) -> float:
    """Brier's score, for each reviewer. The bot abstains by these probabilities, so order is not enough."""
    chances = {node: each.probability for node, each in ranking}
    return sum((chances.get(node, 0) - (node in truth)) ** 2 for node in {*chances, *truth}) / len(truth)
