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
from coralbot.domain.accounts import AccountRules, IgnoredBranches
from coralbot.storage.database import to_json

_NO_PATTERNS = IgnoredBranches()


@dataclass(frozen=True)
class GraphRules:
    """The account and branch rules. `repo_branches` overrides the default, by repository node."""

    accounts: AccountRules = field(default_factory=AccountRules)
    default_branches: IgnoredBranches = _NO_PATTERNS
    repo_branches: Mapping[int, IgnoredBranches] = field(default_factory=dict)

    def branches(self, repo: int) -> IgnoredBranches:
        return self.repo_branches.get(repo, self.default_branches)

    def applied(self, change: Change, repo: int) -> Change:
        """Return the change with the rules applied. `repo` is its repository's node."""
        change = self.accounts.applied(change)
        return replace(change, is_ignored=True) if self.branches(repo).covers(change) else change

    def without_repo(self, repo: int) -> "GraphRules":
        others = {node: branches for node, branches in self.repo_branches.items() if node != repo}
        return replace(self, repo_branches=others)


def read_rules(db: Database) -> GraphRules:
    (record,) = db.conn.execute("SELECT record FROM rules").fetchone()
    return _decoded(record)


@lru_cache(maxsize=64)
def _decoded(record: str) -> GraphRules:
    return msgspec.json.decode(record, type=GraphRules)


def write_rules(db: Database, rules: GraphRules) -> None:
    db.execute("UPDATE rules SET record = ?", [to_json(rules)])
