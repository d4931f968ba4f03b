"""Checks of an installation. They change nothing, and each failure names its fix."""

from collections.abc import Callable, Iterator

from coralbot.config import load_settings
from coralbot.config.forges import GitLabAccess
from coralbot.doctor import local
from coralbot.doctor.advice import check_robots, check_tags
from coralbot.doctor.checks import Check, Finding
from coralbot.domain import UserError
from coralbot.storage.data_folder import DataFolder


def run_checks(data: DataFolder, as_admin: Callable[[GitLabAccess], GitLabAccess]) -> Iterator[Finding]:
    """Yield the findings of every check. `as_admin` gives the access with which GitLab's hooks are read."""
    try:
        settings = load_settings()
    except UserError as error:
        settings = None
        yield Check("settings").fail(str(error), "Correct them, and run this again to check the forges.")
    if settings:
        yield from local.check_settings(settings)
    # Only the SDK of a configured forge is imported.
    if settings and settings.github:
        from coralbot.doctor.github import check_github

        yield from check_github(settings.github, settings.watching)
    if settings and settings.gitlab:
        from coralbot.doctor.gitlab import check_gitlab

        yield from check_gitlab(settings.gitlab, as_admin(settings.gitlab), settings.watching, data)
    yield local.check_disk(data)
    yield from local.check_data(data)
    if settings:
        yield check_robots(data, settings.accounts.rules)
        yield check_tags(data, settings.shared_labels)
