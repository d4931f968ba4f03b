"""The settings in force in each repository: its own file, or the last valid one, over the instance's."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.messages import replies
from coralbot.bot.writer import PullWriter
from coralbot.config import RepoSettings
from coralbot.config.repo_file import SETTINGS_PATHS, InvalidRepoSettings, read_repo_settings
from coralbot.domain import Repo
from coralbot.domain.text import digest
from coralbot.forges.protocol import Forge
from coralbot.storage.state.repo_config import SettingsFiles

log = logging.getLogger(__name__)

DEFAULTS = "the instance's defaults"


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
    """Unless `is_known`, the repository's wishes cannot be told, and `policy` holds only the defaults."""

    policy: RepoSettings
    source: str
    fault: SettingsFault | None = None
    is_known: bool = True


class RepoConfigLoader:
    def __init__(
        self, tenant: str, forge: Forge, cache: ForgeCache, files: SettingsFiles, defaults: RepoSettings
    ) -> None:
        self._tenant = tenant
        self._forge = forge
        self._cache = cache
        self._files = files
        self._defaults = defaults

    def in_force(self, repo: Repo) -> RepoConfig:
        return self._cache.cached(repo, "policy", lambda: self._read(repo))

    def report(self, settings: RepoConfig, conversation: PullWriter) -> None:
        """Each broken version of the file is reported once in its repository."""
        fault, repo = settings.fault, conversation.pull.change.repo
        if fault is None or conversation.is_shadow or self._files.is_reported(repo, fault.digest):
            return
        text = replies.broken_settings(fault.path, fault.line, fault.problem, settings.is_known)
        if conversation.say_once(replies.settings_marker(fault.digest), text):
            conversation.decision.actions.append("reported the settings file")
            self._files.put_reported(self._tenant, repo, fault.digest)

    def _read(self, repo: Repo) -> RepoConfig:
        found = self._forge.read_file(repo, SETTINGS_PATHS[self._forge.kind])
        if found is None:
            self._files.put_valid(self._tenant, repo, None)
            return RepoConfig(self._defaults, DEFAULTS)
        path, content = found
        try:
            policy = read_repo_settings(content, self._defaults)
        except InvalidRepoSettings as invalid:
            return self._fall_back(repo, SettingsFault(path, invalid.line, invalid.problem, digest(content)))
        self._files.put_valid(self._tenant, repo, content)
        return RepoConfig(policy, path)

    def _fall_back(self, repo: Repo, fault: SettingsFault) -> RepoConfig:
        log.warning("%s has invalid settings: %r", repo.name, str(fault))
        if (content := self._files.last_valid(repo)) is not None:
            # It may not fit defaults that have changed since.
            with suppress(InvalidRepoSettings):
                return RepoConfig(
                    read_repo_settings(content, self._defaults), f"the last valid {fault.path}", fault
                )
        return RepoConfig(self._defaults, DEFAULTS, fault, is_known=False)
