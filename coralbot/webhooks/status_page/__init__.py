"""The operator's status page."""

from flask import Blueprint

from coralbot.config import Settings
from coralbot.storage.tenants import DataFolder


def blueprint(settings: Settings, data: DataFolder) -> Blueprint:
    return Blueprint("status_page", __name__, url_prefix="/status")
