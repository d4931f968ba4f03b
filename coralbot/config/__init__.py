"""Validated settings: the instance's, and each repository's."""

from coralbot.config.labels import LabelSettings
from coralbot.config.policy import RepoSettings
from coralbot.config.settings import (
    SETTINGS_FILE,
    LocalSettings,
    Settings,
    load_label_settings,
    load_local_settings,
    load_settings,
)
from coralbot.config.wording import ENV_PREFIX

__all__ = [
    "ENV_PREFIX",
    "SETTINGS_FILE",
    "LabelSettings",
    "LocalSettings",
    "RepoSettings",
    "Settings",
    "load_label_settings",
    "load_local_settings",
    "load_settings",
]
