"""A graph's own copy of the settings that decide who and what counts. Snapshots carry it.

Stored changes stay as the forge gave them. The rules apply when a change is read or its edges are drawn, so
removing a rule gives the history back.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import msgspec
from sqlite_utils import Database

from coralbot.domain import Change
from coralbot.domain.accounts import AccountRules, RepoRules
from coralbot.storage.database import to_json

_DEFAULT_RULES = RepoRules()


@dataclass(frozen=True)
class GraphRules:
    """The account rules and each repository's. `by_repo` overrides the default, by repository node."""

    accounts: AccountRules = field(default_factory=AccountRules)
    default: RepoRules = _DEFAULT_RULES
    by_repo: Mapping[int, RepoRules] = field(default_factory=dict)

    def of_repo(self, repo: int) -> RepoRules:
        return self.by_repo.get(repo, self.default)

    def applied(self, change: Change, repo: int) -> Change:
        """Return the change with the rules applied. `repo` is its repository's node."""
        return self.of_repo(repo).applied(self.accounts.applied(change))

    def without_repo(self, repo: int) -> "GraphRules":
        others = {node: rules for node, rules in self.by_repo.items() if node != repo}
        return replace(self, by_repo=others)


def read_rules(db: Database) -> GraphRules:
    (record,) = db.conn.execute("SELECT record FROM rules").fetchone()
    return _decoded(record)


@lru_cache(maxsize=64)
def _decoded(record: str) -> GraphRules:
    return msgspec.json.decode(record, type=GraphRules)


def write_rules(db: Database, rules: GraphRules) -> None:
    db.execute("UPDATE rules SET record = ?", [to_json(rules)])
