"""Validated settings: the instance's, and each repository's."""

from coralbot.config.labels import LabelSettings
from coralbot.config.policy import Policy
from coralbot.config.settings import (
    ENV_PREFIX,
    LocalSettings,
    Settings,
    load_label_settings,
    load_local_settings,
    load_settings,
)

__all__ = [
    "ENV_PREFIX",
    "LabelSettings",
    "LocalSettings",
    "Policy",
    "Settings",
    "load_label_settings",
    "load_local_settings",
    "load_settings",
]
