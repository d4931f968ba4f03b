"""Whom an owner in CODEOWNERS or a member of a pool stands for."""

from coralbot.domain import Person, Repo
from coralbot.forges.gitlab import replies
from coralbot.forges.gitlab.api import Api, MissingPermission
from coralbot.forges.gitlab.names import escaped
from coralbot.forges.gitlab.people import GitLabUsers
from coralbot.forges.protocol import Refused, TeamHidden
from coralbot.forges.replies import OUT_OF_REACH

_ROLES = {"developer": replies.DEVELOPER, "maintainer": replies.MAINTAINER, "owner": replies.OWNER}


def members_of(api: Api, people: GitLabUsers, repo: Repo, owner: str) -> list[Person]:
    """As in CODEOWNERS, a role or a group stands for its direct members alone."""
    name = owner.removeprefix("@")
    if name.startswith("@"):
        users = _with_role(api, repo, name[1:])
    elif "@" in name:
        users = list(filter(None, [people.by_email(owner)]))
    elif "/" not in name and (user := people.by_login(name)):
        users = [user]
    else:
        users = _in_group(api, repo, name) if name.strip(".") else []
    return list(people.identify(users, repo.host).values())


def _with_role(api: Api, repo: Repo, role: str) -> list[replies.User]:
    level = _ROLES.get(role.lower().removesuffix("s"))
    members = api.find_all(f"/projects/{repo.id}/members", list[replies.User]) if level else []
    return [member for member in members if member.access_level == level]


def _in_group(api: Api, repo: Repo, name: str) -> list[replies.User]:
    try:
        group = api.get(f"/groups/{escaped(name)}", replies.Namespace, with_projects="false")
        # A former path still leads to a group that has moved, so the reply's path decides.
        if _top_level(group.full_path) != _top_level(repo.name):
            raise TeamHidden(
                f"The group {name} is outside {_top_level(repo.name)}, so it is another tenant's"
            )
        if group.visibility != "public" and not repo.is_private:
            raise TeamHidden(f"The group {name} is {group.visibility}, and {repo.name} is public")
        return api.get_all(f"/groups/{group.id}/members", list[replies.User])
    except MissingPermission as error:
        raise TeamHidden(f"The bot's token may not read the group {name}: {error}") from error
    except Refused as refusal:
        if refusal.status not in OUT_OF_REACH:
            raise
        # A name with no slash is most likely that of a person who has left.
        if "/" not in name and name.lower() != _top_level(repo.name):
            return []
        raise TeamHidden(
            f"The group {name} does not exist, or is private and the bot's account has not joined it"
        ) from refusal


def _top_level(path: str) -> str:
    return path.partition("/")[0].lower()
