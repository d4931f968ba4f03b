"""WhoDo (Asthana et al. 2019), without its load balancing."""

from collections import defaultdict

from coralbot.domain import DAY, Change, Timestamp
from coralbot.domain.relations import Relation, folder_of
from coralbot.evaluation.acts import Act

Place = tuple[str, str]


class WhoDo:
    description = "who wrote and reviewed these files and folders, often and lately"

    def __init__(self) -> None:
        self._acts: dict[Place, dict[tuple[str, Relation], tuple[int, Timestamp]]] = defaultdict(dict)

    def observe(self, act: Act) -> None:
        if act.relation is Relation.COMMENTS_ON:
            return
        role = (act.person.key, act.relation)
        for place in _places(act.change):
            count, _ = self._acts[place].get(role, (0, 0))
            self._acts[place][role] = (count + 1, act.at)

    def scores(self, change: Change, candidates: list[str]) -> list[float]:
        scores: dict[str, float] = defaultdict(float)
        for place in _places(change):
            for (person, _), (count, latest) in self._acts[place].items():
                scores[person] += count / max((change.created_at - latest) / DAY, 1)
        return [scores[person] for person in candidates]


def _places(change: Change) -> list[Place]:
    """The files and the folders that hold them, each once."""
    repo = change.repo.key
    folders = dict.fromkeys(folder_of(path) + "/" for path in change.files)
    return [(repo, name) for name in (*change.files, *folders)]
