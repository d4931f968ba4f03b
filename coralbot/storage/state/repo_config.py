"""Each repository's last valid settings file, and which broken one has been reported since."""

from sqlite_utils import Database

from coralbot.domain import Repo
from coralbot.domain.redaction import is_named_in_file
from coralbot.storage.database import transaction
from coralbot.storage.people_file import PeopleFile


class SettingsFiles:
    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._people_file = people_file

    def last_valid(self, repo: Repo) -> bytes | None:
        row = self._db.execute("SELECT last_valid FROM settings_files WHERE repo = ?", [repo.key]).fetchone()
        return row[0] if row else None

    def put_valid(self, tenant: str, repo: Repo, content: bytes | None) -> None:
        """None where the repository has no file. One that names an erased person is not kept either."""
        if content and is_named_in_file(content, self._people_file.erased):
            content = None
        with transaction(self._db):
            self._db.execute(
                "REPLACE INTO settings_files VALUES (?, ?, ?, NULL)", [tenant, repo.key, content]
            )

    def is_reported(self, repo: Repo, digest: str) -> bool:
        sql = "SELECT 1 FROM settings_files WHERE repo = ? AND reported = ?"
        return self._db.execute(sql, [repo.key, digest]).fetchone() is not None

    def put_reported(self, tenant: str, repo: Repo, digest: str) -> None:
        sql = "INSERT INTO settings_files VALUES (?1, ?2, NULL, ?3) ON CONFLICT DO UPDATE SET reported = ?3"
        with transaction(self._db):
            self._db.execute(sql, [tenant, repo.key, digest])
