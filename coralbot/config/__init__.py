"""Validated settings: the operator's, and each repository's."""

from coralbot.config.errors import ENV_PREFIX
from coralbot.config.labels import LabelSettings
from coralbot.config.settings import (
    SETTINGS_FILE,
    LocalSettings,
    RepoSettings,
    Settings,
    load_label_settings,
    load_local_settings,
    load_settings,
)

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
