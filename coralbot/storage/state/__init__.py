"""coralbot.db, which all tenants share: what people have asked of the bot, and what it has said."""

from typing import Self

from sqlite_utils import Database

from coralbot.domain import Repo, Timestamp
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import Mode, Table, open_database, transaction
from coralbot.storage.people_file import NO_PEOPLE_FILE, PeopleFile
from coralbot.storage.state.decision_log import DecisionLog, HandledNotes
from coralbot.storage.state.follow_ups import FollowUpLog, FollowUpTimers
from coralbot.storage.state.labels import AddedLabels, ForecastFailures, OwnLabels
from coralbot.storage.state.preferences import OpenReviews, PreferenceStore
from coralbot.storage.state.repo_config import SettingsFiles, WatchedSince
from coralbot.storage.state.schema import migrations
from coralbot.storage.state.suggestions import Abstentions, Assignments, CommentStates, SuggestionLog
from coralbot.storage.state.survey import SurveyStore


class BotState:
    """The tables of coralbot.db, on one connection for one thread."""

    def __init__(self, db: Database, people_file: PeopleFile = NO_PEOPLE_FILE) -> None:
        self._db = db
        self.people_file = people_file
        self.comments = CommentStates(db, people_file)
        self.suggestions = SuggestionLog(db)
        self.abstentions = Abstentions(db)
        self.assignments = Assignments(db)
        self.follow_ups = FollowUpLog(db, people_file)
        self.follow_up_timers = FollowUpTimers(db, people_file)
        self.decisions = DecisionLog(db, people_file)
        self.handled_notes = HandledNotes(db)
        self.preferences = PreferenceStore(db, people_file)
        self.open_reviews = OpenReviews(db, people_file)
        self.settings_files = SettingsFiles(db, people_file)
        self.watched_since = WatchedSince(db)
        self.own_labels = OwnLabels(db)
        self.added_labels = AddedLabels(db, people_file)
        self.forecast_failures = ForecastFailures(db, people_file)
        self.survey = SurveyStore(db, people_file)

    @classmethod
    def open(cls, data: DataFolder) -> Self:
        data.create()
        return cls(open_database(data.state_path, migrations), PeopleFile(data.root))

    @classmethod
    def inspect(cls, data: DataFolder) -> Self:
        """Open the database without creating it. Where the bot has never run, it is empty."""
        return cls(open_database(data.state_path, migrations, Mode.EXISTING), PeopleFile(data.root))

    def prune(self, now: Timestamp) -> None:
        """Delete what is too old to be of use."""
        with transaction(self._db):
            for part in (self.decisions, self.handled_notes, self.open_reviews, self.survey):
                part.prune(now)

    def forget_repo(self, repo: Repo) -> None:
        """Delete a repository's rows. People's preferences stay, as they do in `forget_tenant`."""
        self._delete("repo", repo.key)

    def forget_tenant(self, name: str) -> None:
        self._delete("tenant", name)

    def move_repo(self, repo: Repo, tenant: str) -> None:
        """Give a transferred repository's rows to its new tenant, so that they outlive the former one."""
        with transaction(self._db):
            for table in self._tables_with("repo"):
                sql = f"UPDATE {table} SET tenant = ?1 WHERE repo = ?2 AND tenant != ?1"
                self._db.execute(sql, [tenant, repo.key])

    def _delete(self, column: str, value: str) -> None:
        with transaction(self._db):
            for table in self._tables_with(column):
                Table(self._db, table).delete_where(f"{column} = ?", [value])

    def _tables_with(self, column: str) -> list[str]:
        return [table.name for table in self._db.tables if column in table.columns_dict]
