"""The settings in force in each repository: its own file, or the last valid one, over the operator's."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.messages import replies
from coralbot.bot.writer import Plan, PullWriter, Reply
from coralbot.config import LocalSettings, RepoSettings
from coralbot.config.repo_file import InvalidRepoSettings, with_repo_file
from coralbot.config.settings import ResolvedSettings
from coralbot.domain import Repo
from coralbot.domain.text import digest
from coralbot.storage.state.repo_config import SettingsFiles

log = logging.getLogger(__name__)

DEFAULTS_SOURCE = "the instance's defaults"


@dataclass(frozen=True)
class SettingsFault:
    """What is wrong with a settings file. `digest` tells this broken version from the next."""

    path: str
    line: int | None
    problem: str
    digest: str

    def __str__(self) -> str:
        return f"{self.path}{f', line {self.line}' if self.line else ''}: {self.problem}"


@dataclass(frozen=True)
class RepoConfig:
    """A repository's settings and where they came from. Unless `is_known`, they are only the defaults."""

    settings: RepoSettings
    source: str
    sources: dict[str, str]
    """What set each value, by its dotted name, unless it is built in."""
    fault: SettingsFault | None = None
    is_known: bool = True


class RepoConfigLoader:
    """Reads and caches the settings of one tenant's repositories."""

    def __init__(self, tenant: str, cache: ForgeCache, files: SettingsFiles, instance: LocalSettings) -> None:
        self._tenant = tenant
        self._cache = cache
        self._files = files
        self._instance = instance

    def load(self, repo: Repo) -> RepoConfig:
        # A renamed repository may match other patterns.
        return self._cache.cached(repo, ("policy", repo.name), lambda: self._read(repo))

    def report_fault(self, config: RepoConfig, writer: PullWriter) -> None:
        """Report an invalid settings file, once for each broken version of it."""
        fault, repo = config.fault, writer.context.pull.change.repo
        if fault is None or writer.context.is_shadow or self._files.is_reported(repo, fault.digest):
            return
        marker = replies.settings_marker(fault.digest)
        text = replies.broken_settings(fault.path, fault.line, fault.problem, config.is_known)
        writer.apply(Plan(reply=Reply(marker, text)))
        if writer.context.own_note(marker):
            writer.decision.actions.append("reported the settings file")
            self._files.put_reported(self._tenant, repo, fault.digest)

    def _read(self, repo: Repo) -> RepoConfig:
        operators = self._instance.for_repository(repo.name)
        found = self._cache.settings_file(repo)
        if found is None:
            self._files.put_valid(self._tenant, repo, None)
            return RepoConfig(operators.settings, DEFAULTS_SOURCE, operators.sources)
        path, content = found
        try:
            own = with_repo_file(operators, content, path)
        except InvalidRepoSettings as invalid:
            fault = SettingsFault(path, invalid.line, invalid.problem, digest(content))
            return self._fall_back(repo, operators, fault)
        self._files.put_valid(self._tenant, repo, content)
        return RepoConfig(own.settings, path, own.sources)

    def _fall_back(self, repo: Repo, operators: ResolvedSettings, fault: SettingsFault) -> RepoConfig:
        log.warning("%s has invalid settings: %r", repo.name, str(fault))
        self._files.put_problem(self._tenant, repo, str(fault))
        if (content := self._files.last_valid(repo)) is not None:
            source = f"the last valid {fault.path}"
            # It may not fit defaults that have changed since.
            with suppress(InvalidRepoSettings):
                own = with_repo_file(operators, content, source)
                return RepoConfig(own.settings, source, own.sources, fault)
        return RepoConfig(operators.settings, DEFAULTS_SOURCE, operators.sources, fault, is_known=False)
