"""Every GraphQL query. Aliases give fields their REST names, and users' text goes only in variables."""

from coralbot.forges.content import MAX_ASSIGNMENTS, MAX_ISSUE_DEPTH, MAX_LINKED_ISSUES

_ACTOR = "{ login type: __typename ... on User { id: databaseId } ... on Bot { id: databaseId } }"
_USER = "{ login id: databaseId }"
_PAGE_INFO = "pageInfo { hasNextPage endCursor }"
_REPOSITORY = """
  id: databaseId full_name: nameWithOwner html_url: url private: isPrivate defaultBranchRef { name }
"""
_AUTHORED = f"body author_association: authorAssociation user: author {_ACTOR}"
_NOTE = f"id: fullDatabaseId edited_at: lastEditedAt {_AUTHORED}"
_COMMENT = f"created_at: createdAt {_NOTE}"
_LINKS = f"""closingIssuesReferences(first: {MAX_LINKED_ISSUES}, userLinkedOnly: true) {{
  nodes {{ number repository {{ nameWithOwner }} }}
}}"""
_ISSUE = f"""
  number title body created_at: createdAt updated_at: updatedAt repository {{ nameWithOwner }}
  html_url: url user: author {_ACTOR}
"""
# A team or a mannequin matches neither fragment, and comes back empty.
_ACCOUNT = " ".join(f"... on {kind} {{ login type: __typename id: databaseId }}" for kind in ("User", "Bot"))
_EVENT = f"event: __typename created_at: createdAt actor {_ACTOR}"
_REQUEST = f"{_EVENT} requested_reviewer: requestedReviewer {{ {_ACCOUNT} }}"
_ASSIGNMENTS = f"""assignments: timelineItems(itemTypes: [ASSIGNED_EVENT], first: {MAX_ASSIGNMENTS}) {{
  nodes {{ ... on AssignedEvent {{ created_at: createdAt assignee {{ {_ACCOUNT} }} }} }}
}}"""
REST_EVENT_NAMES = {
    "LabeledEvent": "labeled",
    "ReviewRequestedEvent": "review_requested",
    "ReviewRequestRemovedEvent": "review_request_removed",
    "ReadyForReviewEvent": "ready_for_review",
    "ConvertToDraftEvent": "convert_to_draft",
}
_EVENT_TYPES = ", ".join(f"{name.upper()}_EVENT" for name in REST_EVENT_NAMES.values())

# Each list that may run past one page: the type that has it, its field and filter, and what its items give.
_LISTS = {
    "files": ("PullRequest", "files(", "filename: path status: changeType"),
    "reviews": ("PullRequest", "reviews(", f"state submitted_at: submittedAt {_NOTE}"),
    "conversation": ("PullRequest", "comments(", _COMMENT),
    "labels": ("PullRequest", "labels(", "name"),
    "events": (
        "PullRequest",
        f"timelineItems(itemTypes: [{_EVENT_TYPES}], ",
        f"""... on LabeledEvent {{ {_EVENT} label {{ name }} }}
        ... on ReviewRequestedEvent {{ {_REQUEST} }} ... on ReviewRequestRemovedEvent {{ {_REQUEST} }}
        ... on ReadyForReviewEvent {{ {_EVENT} }} ... on ConvertToDraftEvent {{ {_EVENT} }}""",
    ),
    # GitHub charges for every thread that a query might meet, so their comments are asked for afterwards.
    "threads": ("PullRequest", "reviewThreads(", "id"),
    "inline": ("PullRequestReviewThread", "comments(", f"state {_COMMENT}"),
}
PULL_LISTS = [name for name, (parent, _, _) in _LISTS.items() if parent == "PullRequest"]


def _list(name: str, after: str = "null") -> str:
    _, field, item = _LISTS[name]
    return f"{name}: {field}first: 100, after: {after}) {{ {_PAGE_INFO} nodes {{ {item} }} }}"


def _newest_first(pull: str) -> str:
    return f"""query ($owner: String!, $name: String!, $size: Int!, $after: String) {{
  repository(owner: $owner, name: $name) {{
    {_REPOSITORY}
    pullRequests(first: $size, after: $after, orderBy: {{field: CREATED_AT, direction: DESC}}) {{
      totalCount {_PAGE_INFO} nodes {{ {pull} }}
    }}
  }}
}}"""


def _of_pull(fields: str) -> str:
    return f"""query ($owner: String!, $name: String!, $number: Int!) {{
  repository(owner: $owner, name: $name) {{ pullRequest(number: $number) {{ {fields} }} }}
}}"""


NUMBERS = _newest_first("number")
PULLS = _newest_first(f"""
  id number state title additions deletions draft: isDraft {_AUTHORED}
  baseRefName headRefName headRefOid isCrossRepository assignees(first: 100) {{ nodes {_USER} }}
  created_at: createdAt updated_at: updatedAt closed_at: closedAt merged_at: mergedAt
  {" ".join(map(_list, PULL_LISTS))} {_LINKS}
""")
THREADS = f"""query ($ids: [ID!]!) {{
  nodes(ids: $ids) {{ id ... on PullRequestReviewThread {{ {_list("inline")} }} }}
}}"""
NEXT_PAGE = {
    name: f"""query ($id: ID!, $after: String!) {{
  node(id: $id) {{ ... on {parent} {{ {_list(name, "$after")} }} }}
}}"""
    for name, (parent, _, _) in _LISTS.items()
}
LINKS = _of_pull(_LINKS)
# A commit's authors include those in its Co-authored-by trailers.
_COMMITS = f"""commits(first: 100) {{ nodes {{ commit {{
  parents(first: 1) {{ totalCount }} committer {{ user {_USER} }}
  authors(first: 20) {{ nodes {{ user {_USER} }} }}
}} }} }}"""
COMMITS = _of_pull(_COMMITS)
# The whole protection rule is shown only with the Administration permission.
PROTECTION = _of_pull("baseRef { refUpdateRule { requiresCodeOwnerReviews } }")
EDITS = "query ($ids: [ID!]!) { nodes(ids: $ids) { id ... on Comment { lastEditedAt } } }"
REACTIONS = """query ($id: ID!) {
  node(id: $id) { ... on PullRequestReview { reactionGroups { viewerHasReacted } } }
}"""
REACT = """mutation ($id: ID!, $content: ReactionContent!) {
  addReaction(input: {subjectId: $id, content: $content}) { clientMutationId }
}"""


def _ancestry(has_parents: bool) -> str:
    ancestry = _ISSUE
    for _ in range(MAX_ISSUE_DEPTH - 1 if has_parents else 0):
        ancestry = f"{_ISSUE} parent {{ {ancestry} }}"
    # Each list costs points, so the ancestors come without theirs.
    return f"{ancestry} {_ASSIGNMENTS}"


def commits_and_issues(has_parents: bool) -> str:
    """Build the query for a pull request's commits, and the issues that it closes with their ancestors."""
    issues = f"closingIssuesReferences(first: {MAX_LINKED_ISSUES}) {{ nodes {{ {_ancestry(has_parents)} }} }}"
    return _of_pull(f"{_COMMITS} {issues}")


def issues(count: int, has_parents: bool) -> str:
    """Build the query for `count` issues and their ancestors."""
    ancestry = _ancestry(has_parents)
    variables = (f"$owner{n}: String!, $name{n}: String!, $number{n}: Int!" for n in range(count))
    fields = (
        f"item{n}: repository(owner: $owner{n}, name: $name{n}) {{ issue(number: $number{n}) {{ ...it }} }}"
        for n in range(count)
    )
    return f"query ({', '.join(variables)}) {{ {' '.join(fields)} }} fragment it on Issue {{ {ancestry} }}"


def last_updates(count: int) -> str:
    """Build the query for the pull requests and issues that changed last in `count` repositories."""
    latest = "(first: 3, orderBy: {field: UPDATED_AT, direction: DESC}) { nodes { updatedAt } }"
    variables = (f"$owner{n}: String!, $name{n}: String!" for n in range(count))
    fields = (f"repo{n}: repository(owner: $owner{n}, name: $name{n}) {{ ...it }}" for n in range(count))
    fragment = f"fragment it on Repository {{ databaseId pullRequests{latest} issues{latest} }}"
    return f"query ({', '.join(variables)}) {{ {' '.join(fields)} }} {fragment}"


def statuses(count: int) -> str:
    """Build the query for the statuses of `count` users."""
    variables = (f"$login{n}: String!" for n in range(count))
    status = "id: databaseId status { indicatesLimitedAvailability expiresAt }"
    fields = (f"user{n}: user(login: $login{n}) {{ {status} }}" for n in range(count))
    return f"query ({', '.join(variables)}) {{ {' '.join(fields)} }}"
