"""Comments, diff comments and review summaries: who wrote them, and whether they were edited."""

import pytest

from coralbot.domain.pulls import NoteKind
from coralbot.forges.errors import ForgeError, Refused
from coralbot.forges.github.events import read_delivery

COMMAND = "/suggest-reviewers opt-out"


def write_each_kind(rig, pull, login, body=COMMAND):
    github = rig.github
    return [
        github.comment(pull, login, body),
        github.comment_inline(pull, login, body),
        github.review(pull, login, "COMMENTED", body),
    ]


def edit_each_kind(rig, pull, written, login):
    for comment in written[:2]:
        rig.github.edit_comment(pull, comment, login, COMMAND)
    rig.github.edit_review(pull, written[2], login, COMMAND)


def deliveries(rig):
    sent, rig.github.outbox[:] = list(rig.github.outbox), []
    return [read_delivery(each.headers, each.body) for each in sent]


def test_notes_of_each_kind_read_the_same_live_and_in_history(rig):
    pull = rig.open_pull()
    written = write_each_kind(rig, pull, "dev-2")
    rig.github.review(pull, "dev-3")
    rig.github.review(pull, "dev-4", "PENDING", "Not yet sent")
    rig.forge.post_comment(rig.read(pull), "Hello")
    edit_each_kind(rig, pull, write_each_kind(rig, pull, "dev-5", "Fine"), "dev-1")

    notes = rig.read(pull).notes
    assert [(note.id, note.kind, note.body) for note in notes[:3]] == [
        (each.id, kind, COMMAND) for each, kind in zip(written, NoteKind, strict=True)
    ]
    assert [note.is_edited for note in notes] == [False] * 4 + [True] * 3
    assert [note.body for note in notes if note.is_ours] == ["Hello"]
    assert rig.forge.history(rig.repo, None).notes == {1: notes}


def test_only_a_note_that_may_hold_a_command_costs_a_request(rig):
    pull = rig.open_pull()
    # An update in a later second would cost a request for events.
    rig.github.clock = lambda: pull.created_at
    write_each_kind(rig, pull, "dev-2", "Fine")
    rig.read(pull)
    plain = rig.cost(lambda: rig.read(pull))
    for _ in range(3):
        write_each_kind(rig, pull, "dev-2")
    assert rig.cost(lambda: rig.read(pull)) == plain + 1
    assert sum(seen.path == "/api/graphql" for seen in rig.exchanges) == 1


@pytest.mark.parametrize(
    ("has_graphql", "gap", "edited"),
    [
        (True, 1, [False] * 3),
        (True, 9, [False] * 3),
        (False, 1, [False, False, True]),
        (False, 9, [True] * 3),
    ],
)
def test_a_command_stamped_with_two_times_is_not_taken_for_edited(rig, has_graphql, gap, edited):
    def restamp(reply):
        if isinstance(reply.json, list) and b'"updated_at"' in reply.data:
            return [each | {"updated_at": f"1970-01-01T00:01:0{gap}Z"} for each in reply.json]
        return None

    rig.github.clock = lambda: 60
    pull = rig.open_pull()
    write_each_kind(rig, pull, "dev-2")
    rig.tamper = restamp
    rig.intercept = lambda request: ("", 404) if "graphql" in request.path and not has_graphql else None
    assert [note.is_edited for note in rig.read(pull).notes] == edited


def test_a_command_is_not_dropped_while_graphql_fails(rig):
    pull = rig.open_pull()
    write_each_kind(rig, pull, "dev-2")
    rig.intercept = lambda request: {"errors": [{"message": "Down"}]} if "graphql" in request.path else None
    with pytest.raises(ForgeError, match="Down"):
        rig.read(pull)


def test_outsiders_cannot_crowd_out_a_members_review_summary(rig):
    rig.shop.is_private = rig.github.sends_webhooks = False
    pull = rig.open_pull()
    for login in ["dev-2"] + ["stranger"] * 101:
        rig.github.review(pull, login, "COMMENTED", COMMAND)
    assert not rig.read(pull).notes[0].is_edited


def test_each_kind_takes_a_reaction_which_is_safe_to_repeat(rig):
    pull = rig.open_pull()
    written = write_each_kind(rig, pull, "dev-2")
    found = rig.read(pull)
    for note in found.notes:
        for is_understood in (True, True, False):
            rig.forge.react(found, note, is_understood)
    assert [[content for _, content in each.reactions] for each in written] == [["+1", "confused"]] * 3
    rig.github.set_archived(rig.shop, True)
    for note in found.notes:
        with pytest.raises(Refused):
            rig.forge.react(found, note, True)


@pytest.mark.parametrize(
    ("login", "is_private", "is_outsider"),
    [
        ("stranger", False, True),
        ("stranger", True, False),
        *((login, False, False) for login in ("dev-2", "reader")),
    ],
)
def test_outsiders_are_known_live_in_history_and_in_webhooks(rig, login, is_private, is_outsider):
    rig.shop.is_private = is_private
    rig.shop.readers.add(rig.github.state.user("reader"))
    pull = rig.open_pull(author=login)
    rig.github.outbox.clear()
    written = write_each_kind(rig, pull, login)
    assert [len(each.events) for each in deliveries(rig)] == [1, 1, 1]

    found, page = rig.read(pull), rig.forge.history(rig.repo, None)
    everything = [found.change, *found.change.reviews, *found.change.comments, *found.notes]
    assert [each.is_by_outsider for each in everything] == [is_outsider] * 7
    assert (page.changes, page.notes) == ((found.change,), {1: found.notes})

    write_each_kind(rig, pull, login)
    edit_each_kind(rig, pull, written, login)
    rig.github.delete_comment(pull, written[0], login)
    expected = (f"github#{rig.person(login).id}", COMMAND) if is_outsider else ("", "")
    assert [(each.outsider, each.text) for each in deliveries(rig)] == [expected] * 7


def test_neither_an_app_nor_a_member_who_deletes_an_outsiders_comment_is_an_outsider(rig):
    rig.shop.is_private = False
    pull = rig.open_pull(author="agent[bot]")
    rig.github.delete_comment(pull, rig.github.comment(pull, "stranger", "Spam"), "dev-2")
    assert [bool(each.outsider) for each in deliveries(rig)] == [False, True, False]
    assert not rig.read(pull).change.is_by_outsider
