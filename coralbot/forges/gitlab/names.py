"""How projects, issues and bots are named, and the issues that a merge request closes."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from coralbot.forges.content import MAX_LINKED_ISSUES, prose_of

# A name goes into request paths, so no part of it may be "." or "..".
_SEGMENT = r"(?!\.\.?(?![\w.-]))[A-Za-z0-9_.][A-Za-z0-9_.-]{0,254}"
FULL_PATH = rf"{_SEGMENT}(?:/{_SEGMENT}){{0,21}}"

# The logins that GitLab gives to access tokens, to service accounts and to its own bots.
_BOT_LOGIN = re.compile(
    r"(?:project|group|gitlab_security_policy_project)_\d+_bot(?:\d*|_[0-9a-f]+)"
    r"|service_account_(?:(?:group|project)_\d+_)?[0-9a-f]{4,}"
    r"|(?:alert|automation|migration|support|gitlab-admin|gitlab-security)-bot|gitlabduo",
    re.IGNORECASE,
)
_KEYWORD = r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?):? +"


def is_reserved_for_bots(login: str) -> bool:
    return _BOT_LOGIN.fullmatch(login) is not None


def escaped(path: str) -> str:
    """A project's, group's or file's path as one part of a URL."""
    return quote(path, safe="")


def closed_issues(texts: Iterable[str], project: str, site_url: str) -> list[str]:
    """The keys of the issues that follow a closing keyword, as "#7", "api#7", "acme/api#7" or a link."""
    link = rf"{re.escape(site_url)}/({FULL_PATH})(?:/-)?/(?:issues|work_items)/"
    reference = rf"(?:({FULL_PATH})?#|{link})([1-9][0-9]{{0,9}})\b"
    one = rf"(?:issues? +)?{reference}"
    flags = re.IGNORECASE | re.ASCII
    closing = re.compile(rf"{_KEYWORD}{one}(?:[ ,]+(?:and +)?{one})*", flags)
    lists = (match for text in texts for match in closing.finditer(prose_of(text)))
    found = (each for match in lists for each in re.findall(reference, match[0], flags))
    keys = (f"{_full_path(project, named or linked)}#{number}".lower() for named, linked, number in found)
    return list(dict.fromkeys(keys))[:MAX_LINKED_ISSUES]


def _full_path(project: str, name: str) -> str:
    """Resolve a project's name in a reference. A name with no slash is a project in the same group."""
    if not name:
        return project
    return name if "/" in name else f"{project.rpartition('/')[0]}/{name}"
