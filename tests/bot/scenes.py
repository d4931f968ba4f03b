"""What people do on the stage, and what they then see."""

import itertools
import json
import re

from click.testing import CliRunner
from flask import request

from coralbot.bot.messages import MARKER
from coralbot.cli import main
from coralbot.config import SETTINGS_FILE, load_settings
from coralbot.domain import DAY, Change, Person, Repo, Review
from coralbot.storage.state import BotState
from tests.stage import AUTH_FILES

NEW_FILES = ["src/ledger/book.py"]
COOLDOWN = 31


def opened(stage, *arguments, **options):
    pull = stage.open_pull(*arguments, **options)
    stage.settle()
    return pull


def comment(stage, pull):
    """The text of the bot's standing comment, if there is one. Two would be a fault."""
    bodies = [each.body for each in stage.bot_comments(pull) if each.body.startswith(MARKER)]
    assert len(bodies) <= 1
    return bodies[0] if bodies else ""


def named(stage, pull):
    return names_in(comment(stage, pull))


def names_in(text):
    return [login.replace("\\", "") for login in re.findall(r"^\d+\. \[(.+?)\]", text, re.MULTILINE)]


def replies(stage, pull):
    """The bot's other comments, without their markers."""
    bodies = (each.body for each in stage.bot_comments(pull))
    return [body.partition("\n")[2] for body in bodies if not body.startswith(MARKER)]


def command(stage, pull, login, words="", after=COOLDOWN):
    stage.seconds_ahead += after
    note = stage.forge.comment(pull, login, f"/suggest-reviewers {words}")
    stage.settle()
    return note


def reply_to(stage, pull, login, words=""):
    before = len(replies(stage, pull))
    command(stage, pull, login, words)
    (reply,) = replies(stage, pull)[before:]
    return reply


def reactions(note):
    return ["ok" if name in ("+1", "thumbsup") else name for _, name in note.reactions]


def labels(holder):
    return [label.name for label in holder.labels]


def requested(pull):
    return [user.login for user in pull.requested]


def writes(stage):
    """Queries in GraphQL and requests for tokens are POSTs that write nothing."""
    return [
        seen
        for seen in stage.exchanges
        if seen.method != "GET"
        and not seen.path.endswith("access_tokens")
        and (not seen.path.endswith("graphql") or seen.body["query"].lstrip().startswith("mutation"))
    ]


def is_comment_post():
    return request.method == "POST" and request.path.endswith(("/comments", "/notes"))


def configure(stage, text):
    commit(stage, stage.forge.settings_path, text)


def commit(stage, path, content):
    """Not every forge announces a commit, so the cache is left to expire."""
    stage.forge.commit(stage.repo, path, content)
    stage.wait_out(601)


def restart(stage, settings=""):
    SETTINGS_FILE.write_text(settings)
    stage.settings = load_settings()
    stage.worker = stage.new_worker(stage.data)


def person(stage, login):
    """As the forge reports them."""
    return Person(login, "127.0.0.1", stage.forge.state.user(login).id)


def add_reviews(stage, reviewer, count=30, files=AUTH_FILES, days_ago=1, first=500, **fields):
    at = stage.forge.now() - int(days_ago * DAY)
    given = {"repo": Repo(stage.repo.full_name), "author": Person("dev-2"), "closed_at": at} | fields
    stage.graph.put_changes(
        Change(number=first + n, created_at=at, files=tuple(files), reviews=(Review(reviewer, at),), **given)
        for n in range(count)
    )


def instance(stage):
    return BotState.open(stage.data)


def run_explain(stage, url, *options):
    return CliRunner().invoke(main, ["explain", url, f"--data={stage.data.root}", *options])


def explained(stage, pull):
    result = run_explain(stage, stage.forge.url_of(pull), "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.output)


def decision(stage, pull):
    return explained(stage, pull)["decisions"][-1]


def dropped(stage, pull):
    return {each["login"]: each["why"] for each in decision(stage, pull)["dropped"]}


def filled_tables(stage):
    return {
        table.name for table in instance(stage)._db.tables if table.count and not table.name.startswith("_")
    }


def mentions(stage, pull):
    """Who is mentioned in each of the bot's other comments that mentions anyone."""
    return [logins for text in replies(stage, pull) if (logins := re.findall(r"@([\w-]+)", text))]


def follow_ups(stage, is_shadow=False):
    logins = {person(stage, login).key: login for login in stage.forge.state.users}
    records = instance(stage).follow_ups.of_tenant(stage.tenant)
    return [(each.kind, logins[each.person]) for each in records if each.is_shadow == is_shadow]


def fail_once(stage, applies, after=0):
    """Lose the reply to one request that has taken effect, after so many others of its kind."""
    seen = itertools.count()
    stage.tamper = lambda _: applies() and next(seen) == after and ({"message": "Bad gateway"}, 502)
