"""The pull requests that the bot decided on last."""

from typing import NamedTuple

from sqlite_utils import Database


class RecentPull(NamedTuple):
    """`place` rises with the time of its latest decision."""

    place: int
    repo_key: str
    number: int


class RecentPulls:
    def __init__(self, db: Database) -> None:
        self._db = db

    def newest(
        self,
        limit: int,
        before: int | None = None,
        repo_key: str | None = None,
        has_comment: bool | None = None,
    ) -> list[RecentPull]:
        values = {"limit": limit, "before": before, "repo": repo_key, "has_comment": has_comment}
        own = "FROM decisions WHERE repo = latest.repo AND number = latest.number"
        # Only the conditions in use, so that SQLite can choose an index for them.
        filters = {
            "before": "AND id < :before",
            "repo": "AND repo = :repo",
            "has_comment": f"""AND has_comment <= :has_comment
                               AND EXISTS (SELECT 1 {own} AND has_comment) = :has_comment""",
        }
        conditions = " ".join(sql for name, sql in filters.items() if values[name] is not None)
        rows = self._db.execute(
            f"""SELECT id, repo, number FROM decisions AS latest
                WHERE id = (SELECT max(id) {own}) {conditions} ORDER BY id DESC LIMIT :limit""",
            values,
        )
        return [RecentPull(*row) for row in rows]
