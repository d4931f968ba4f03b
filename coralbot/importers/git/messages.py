"""What a commit says: its people, its reviewers, its pull request, its work items and its prose."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from coralbot.domain import Person
from coralbot.domain.values import GIT_HOST
from coralbot.importers.git.clone import Contact, GitCommit
from coralbot.importers.records import is_bot_login

_PRIVATE_ADDRESS = re.compile(r"(?:\d+[+-])?(?P<login>[^@]+)@users\.noreply\..+")
_SERVICE_ADDRESS = re.compile(r".+\.gserviceaccount\.com|noreply@github\.com|actions?@github\.com")
_REVIEW_TRAILER = re.compile(r"^[ \t]*(?:reviewed|approved)[- ]by[ \t]*:(.*)", re.IGNORECASE | re.MULTILINE)
_WRAPPED_ADDRESS = re.compile(r"(?<!>)\n[ \t]*(?=<[^<>\s@]+@[^<>\s]+>[ \t]*$)", re.MULTILINE)
_NAME_AND_ADDRESS = re.compile(r"([^<>]*)<([^<>]*)>")
_ADDRESS = re.compile(r"[^\s()<>@]+@[^\s()<>@]+")
_HANDLE = re.compile(r"(?<![\w.])@[\w.-]*\w(?:\[bot\])?")
_NOBODY = {"me", "n/a", "nobody", "none", "tbd"}
_MAX_TRAILER_LENGTH = 1_000
_GROUP = re.compile(
    r"""
    (?<![^\s,;]) (?:
        \#[^\s,;]+                      # a Phabricator project
        | O\d+\b[^,;<]* (?=[,;]|$)      # a Phabricator package
        | @[\w.-]+/[\w./-]+             # a forge's team
        | [\w-]+-reviewers (?=[,;]|$)   # a review group, as Mozilla's Lando names it
    )
    """,
    re.VERBOSE,
)
# Merge robots end a subject with flags, as in "r=dev-1,dev-2 a=release", where `r` lists the reviewers.
_FLAG = r"(?:r|sr|rs|a|p)=(?:[@#]?[\w./!\[\]-]+(?:, ?+(?!\w+=))?)++"
_REVIEW_FLAGS = re.compile(
    rf"(?P<mark>[,.;]?) (?P<flags>(?=r=[@#]?\d*[^\W\d]){_FLAG}(?:,? {_FLAG})*)"
    rf"(?P<rest>(?: [A-Z]{{4,}})*(?: \([#!]\d+\))?)$"
)
_BUG_SUBJECT = re.compile(r"bug \d|no bug\b", re.IGNORECASE)
_BATCH_SUBJECT = re.compile(r"Merge(?: #\d+)+")
_BATCH_LINE = re.compile(r"^\d+: (?P<title>.*) r=(?P<reviewers>\S+) a=\S+$", re.MULTILINE)
_TRAILER = re.compile(
    r"""
    [ \t]* (?: [\w-]+-by | (?:reviewed|approved)\ by | reviewers? | cc ) [ \t]* :
    | [ \t]* (?: reviewed-on | change-id | pr-url ) :
    | [\w-]+: [^<]* <[^<>\s@]+@[^<>\s]+> \s*$
    | See\ merge\ request\ \S*!\d
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LOOKS_LIKE_A_TRAILER = re.compile(r"\w+(?:-\w+)+: |(?:Fixes|Closes|Bug|Link|Refs): ")
_NUMBER = r"(?P<number>[1-9][0-9]{0,8})"
_PULL_REQUEST_SUBJECTS = [
    re.compile(pattern)
    for pattern in (
        rf"Merge pull request #{_NUMBER}\b.*",  # GitHub
        rf"Merge pull request '(?P<title>.*)' \(#{_NUMBER}\).*",  # Gitea
        rf"Merged in .* \(pull request #{_NUMBER}\)",  # Bitbucket
        rf"Merged PR {_NUMBER}: (?P<title>.*)",  # Azure DevOps
        # Merge scripts and robots
        rf"(?:(?:[Aa]uto|[Rr]ollup) merge of|Merge) (?:[\w.-]+/[\w.-]+)?#{_NUMBER}(?:: (?P<title>.*)|\b.*)",
        rf"(?P<title>.*) \([#!]{_NUMBER}\)",  # squashed
    )
]
_PULL_REQUEST_LINE = re.compile(
    rf"^(?:See merge request \S*!|(?:PR-URL|Reviewed-on): \S+/pulls?/){_NUMBER}\b", re.MULTILINE
)
_GERRIT_LINE = re.compile(r"^Reviewed-on: ", re.MULTILINE)
_BRANCH_MERGE = re.compile(
    r"Merge (?:remote(?:-tracking)? )?(?:branch )?'?(?P<branch>[^'\s]+)'?(?P<pulled> of \S+)?"
    r"(?: into '?(?P<into>[^'\s]+)'?)?"
)
_MAIN_LINE = re.compile(r"(?:(?:refs/)?(?:remotes/)?(?:origin|upstream)/)?(?:main|master|trunk|develop)")
_TICKET = r"(?!(?:UTF|SHA|ISO|RFC|AES|CRC)-)[A-Z][A-Z0-9]{1,19}-[0-9]+"
_REFERENCE = re.compile(
    rf"(?:https?://[^/\s]+/(?P<site>[\w./-]+?)(?:/-)?/issues/|(?P<repo>[\w.-]+(?:/[\w.-]+)+)?#)(?P<issue>\d+)\b"
    rf"|(?P<ticket>{_TICKET}|b:\d+)\b"
)
_KEYWORD = re.compile(
    r"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|implements|updates|addresses|refs?|references|for|see"
    r"|relate[sd](?: to)?|part of|issue|bug|task-number|ticket|jira)\b[:= \t]+",
    re.IGNORECASE,
)
_AND = re.compile(r"[, \t]+(?:and )?")
_LEADING_TICKET = re.compile(rf"\[?({_TICKET})\b")


def to_person(contact: Contact) -> Person | None:
    name, email = contact[0], contact[1].lower()
    if not name and not email:
        return None
    is_bot = is_bot_login(name) or is_bot_login(_account(email)) or bool(_SERVICE_ADDRESS.fullmatch(email))
    return Person(email or name, GIT_HOST, name=name, is_bot=is_bot)


def addresses_by_name(contacts: Iterable[Contact]) -> dict[str, Contact]:
    """Map each unambiguous lower-case name or handle to its contact, for trailers with no address.

    A handle is matched to the part of an address before the @. If one person has it in several addresses, the
    most used is taken.
    """
    uses = Counter((name, email.lower()) for name, email in contacts if email)
    by_name: dict[str, list[Contact]] = defaultdict(list)
    by_handle: dict[str, list[Contact]] = defaultdict(list)
    for name, email in sorted(uses, key=lambda contact: (not contact[0], -uses[contact], contact)):
        by_name[name.lower()].append((name, email))
        by_handle[_account(email)].append((name, email))
        if _PRIVATE_ADDRESS.fullmatch(email):
            by_name[_account(email)].append((name, email))

    def has_one_address(found: list[Contact]) -> bool:
        return len({email for _, email in found}) == 1

    def has_one_name(found: list[Contact]) -> bool:
        return len({name.lower() for name, _ in found if name}) == 1

    handles = {
        key: found[0] for key, found in by_handle.items() if has_one_address(found) or has_one_name(found)
    }
    return handles | {key: found[0] for key, found in by_name.items() if key and has_one_address(found)}


def reviewers(commit: GitCommit) -> list[Contact]:
    """Return the reviewers in `r=` and in Reviewed-by and Approved-by lines, wherever squashing put them."""
    values = _REVIEW_TRAILER.findall(_WRAPPED_ADDRESS.sub(" ", commit.body))
    return [*flagged_reviewers(commit), *(contact for value in values for contact in _contacts(value))]


def flagged_reviewers(commit: GitCommit) -> list[Contact]:
    """Return the reviewers in the subject's `r=`, or in the lines of a bors-ng batch."""
    if _BATCH_SUBJECT.fullmatch(commit.subject):
        values = [line["reviewers"] for line in _BATCH_LINE.finditer(commit.body)]
    else:
        flags = found["flags"] if (found := _review_flags(commit)) else ""
        values = [
            flag.partition("=")[2] for flag in re.findall(_FLAG, flags) if not flag.startswith(("a", "p"))
        ]
    return [contact for value in values for contact in _contacts(value.rstrip("."))]


def prose(body: str) -> str:
    """Return the body without trailers, which would let a model read the reviewers from the text."""
    paragraphs = [text.split("\n") for text in _WRAPPED_ADDRESS.sub(" ", body).strip().split("\n\n")]
    kept = [[line for line in lines if not _TRAILER.match(line)] for lines in paragraphs]
    if kept[-1] != paragraphs[-1] or all(_LOOKS_LIKE_A_TRAILER.match(line) for line in kept[-1]):
        kept[-1] = [line for line in kept[-1] if not _LOOKS_LIKE_A_TRAILER.match(line)]
    return "\n\n".join("\n".join(lines) for lines in kept if lines).strip()


def pull_request_number(commit: GitCommit) -> int | None:
    found = _PULL_REQUEST_LINE.search(commit.body) or _pull_request_subject(commit)
    return int(found["number"]) if found else None


def title_and_body(commit: GitCommit) -> tuple[str, str]:
    """Return the author's own title and body. Both may be empty for a merge with a generated subject."""
    found = _pull_request_subject(commit)
    body = commit.body
    if _BATCH_SUBJECT.fullmatch(commit.subject):
        body = _BATCH_LINE.sub(r"\g<title>", body)
    if found and found.groupdict().get("title"):
        return found["title"], prose(body)
    if found or (len(commit.parents) > 1 and commit.subject.startswith("Merge")):
        first, _, rest = body.strip().partition("\n")
        if pull_request_number(commit) and not _TRAILER.match(first):
            return first, prose(rest)
        return "", prose(body)
    return _subject(commit), prose(body)


def landed_by_review(commit: GitCommit) -> bool:
    return pull_request_number(commit) is not None or _GERRIT_LINE.search(commit.body) is not None


def merges_main_line(commit: GitCommit) -> bool:
    """Whether this merge only brought a branch up to date, as `git merge main` and `git pull` do."""
    found = _BRANCH_MERGE.fullmatch(commit.subject)
    if not found or pull_request_number(commit):
        return False
    branch, into = found["branch"], found["into"]
    is_own_upstream = into is not None and branch.removeprefix("origin/") == into
    return is_own_upstream or _MAIN_LINE.fullmatch(branch) is not None


def work_item_keys(commit: GitCommit, repo: str) -> list[str]:
    """Return the references after a word such as "Fixes", and a ticket that opens the subject."""
    keys = [found[1]] if (found := _LEADING_TICKET.match(commit.subject)) else []
    text = f"{commit.subject}\n{commit.body}"
    for keyword in _KEYWORD.finditer(text):
        position = keyword.end()
        while found := _REFERENCE.match(text, position):
            keys.append(found["ticket"] or f"{found['site'] or found['repo'] or repo}#{found['issue']}")
            separator = _AND.match(text, found.end())
            if not separator:
                break
            position = separator.end()
    return keys


def _account(email: str) -> str:
    private = _PRIVATE_ADDRESS.fullmatch(email)
    return private["login"] if private else email.partition("@")[0]


def _review_flags(commit: GitCommit) -> re.Match[str] | None:
    """Find the flags that end a subject, but not in a plain sentence such as "Draw with r=radius"."""
    found = _REVIEW_FLAGS.search(commit.subject[-_MAX_TRAILER_LENGTH:])
    is_flagged = found and (found["mark"] or len(commit.parents) > 1 or _BUG_SUBJECT.match(commit.subject))
    return found if is_flagged else None


def _subject(commit: GitCommit) -> str:
    """Return the subject without `r=`, which would let a model read the reviewers from the title."""
    found = _review_flags(commit)
    return commit.subject.removesuffix(found[0]) + found["rest"] if found else commit.subject


def _contacts(text: str) -> list[Contact]:
    text = _GROUP.sub("", text[:_MAX_TRAILER_LENGTH].strip())
    if pairs := _NAME_AND_ADDRESS.findall(text):
        found = [(name.strip(' \t,;"').removeprefix("and "), email.strip()) for name, email in pairs]
    else:
        parts = re.split(r"[,;]| and ", text)
        found = [contact for part in parts for contact in _loose_contacts(part.strip())]
    return [(name, email) for name, email in found if email or (name and name.lower() not in _NOBODY)]


def _loose_contacts(text: str) -> list[Contact]:
    if address := _ADDRESS.search(text):
        return [(text[: address.start()].strip(" ("), address[0])]
    return [(handle[1:], "") for handle in _HANDLE.findall(text)] or [(text.removesuffix("!"), "")]


def _pull_request_subject(commit: GitCommit) -> re.Match[str] | None:
    subject = _subject(commit)
    return next(filter(None, (pattern.fullmatch(subject) for pattern in _PULL_REQUEST_SUBJECTS)), None)
