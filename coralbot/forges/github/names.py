"""How repositories and issues are named, and the issues that a description closes."""

import re

from coralbot.forges.content import MAX_LINKED_ISSUES, prose_of

# A name goes into request paths, so neither half may be "." or "..".
_SEGMENT = r"(?!\.\.?(?![\w.-]))[A-Za-z0-9_.-]{1,100}"
REPO_NAME = rf"{_SEGMENT}/{_SEGMENT}"

_KEYWORD = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?::\s*|\s+)"


def repo_of(repository_url: str) -> str:
    return "/".join(repository_url.split("/")[-2:])


def issue_key(repo: str, number: int) -> str:
    return f"{repo}#{number}".lower()


def closed_issues(body: str, repo: str, host: str) -> list[str]:
    """The keys of the issues that follow a closing keyword, as "#7", "acme/api#7" or a link."""
    link = rf"https?://{re.escape(host)}(?::\d+)?/({REPO_NAME})/issues/"
    pattern = rf"{_KEYWORD}(?:({REPO_NAME})?#|{link})([1-9][0-9]{{0,9}})\b"
    found = re.findall(pattern, prose_of(body), re.IGNORECASE | re.ASCII)
    keys = (issue_key(named or linked or repo, int(number)) for named, linked, number in found)
    return list(dict.fromkeys(keys))[:MAX_LINKED_ISSUES]
