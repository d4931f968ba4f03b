import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from coralbot.config import RepoSettings
from coralbot.config.errors import walk
from coralbot.config.repo_file import InvalidRepoSettings, overruled, read_repo_settings

CLEAN = """\
mode: request
ignore:
  authors: [elik]
reviewers:
  pools:
    - members:
        - dev-1
        - example/core
"""


def read(text, **defaults):
    return read_repo_settings(text.encode(), RepoSettings.model_validate(defaults))


def test_the_file_is_merged_key_by_key_and_a_list_replaces_the_default():
    defaults = {"reviewers": {"count": 2, "pings": True}, "ignore": {"paths": ["a/"], "titles": ["wip"]}}
    policy = read("reviewers: {count: 5}\nignore: {paths: [b/]}", **defaults)
    assert (policy.reviewers.count, policy.reviewers.pings) == (5, True)
    assert (policy.ignore.paths, policy.ignore.titles) == (("b/",), ("wip",))


@pytest.mark.parametrize("text", ["", "\ufeff", "# later\n", "---\n", "reviewers:\nlabels: {}\nignore: null"])
def test_a_file_that_says_nothing_changes_nothing(text):
    defaults = {"mode": "command", "labels": {"in_depth_label": "deep", "workflow_labels": ["easy"]}}
    assert read(text, **defaults) == RepoSettings.model_validate(defaults)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("request", "Request").replace("elik", "EliK").replace("dev-1", "DEV-1").encode(),
        CLEAN.replace("elik", "@elik")
        .replace("dev-1", "@dev-1")
        .replace("example/core", '"@example/core"')
        .encode(),
    ],
    ids=["BOM", "UTF-16", "CR", "letter case", "at signs"],
)
def test_a_file_as_people_save_and_type_it_is_read_as_a_clean_one(content):
    policy = read_repo_settings(content, RepoSettings())
    assert policy == read(CLEAN)
    assert policy.reviewers.pools[0].members == ("@dev-1", "@example/core")


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("mode: comment\nignore:\n  paths: [a,, b]\n", 3, "stray or missing comma"),
        ("mode: comment,\n", 1, "mode: it must be 'shadow', 'command', 'comment' or 'request'"),
        (
            "reviewers:\n  pings: true\n  cuont: 2\n",
            3,
            r"reviewers.cuont is not a setting. Did you mean count\?",
        ),
        ("Mode: shadow", 1, r"Did you mean mode\?"),
        ("reviewers:\npings: true", 2, "Did you mean reviewers.pings"),
        ("commands:\n  cooldown: 60", 2, "Did you mean cooldown_seconds"),
        ("zebra: 1", 1, "The names here are: mode, ignore, reviewers, follow_up, commands"),
        ("reviewers:\n  pools:\n  - members: [a]\n    path: [b]", 4, r"Did you mean paths\?"),
        ("reviewers:\n  pools:\n  - members: [a]\n  - paths: [b]", 4, "reviewers.pools.members is missing"),
        ("reviewers:\n  pools:\n  - members: []", 3, "must not be empty"),
        ("reviewers:\n  pools:\n  - members:\n    - a, b", 4, "one login"),
        ("reviewers:\n  count: 11", 2, "less than or equal to 10"),
        ("reviewers:\n  load_balancing: nan", 2, "load_balancing"),
        ("reviewers:\n  pings: maybe", 2, "must be true or false"),
        ("mode:\u00a0shadow\nreviewers:\n  count: 2", 2, "no-break space"),
        ("```yaml\nmode: shadow\n```", 1, "backticks"),
        ("reviewers:\n\tcount: 2", 2, "not tabs"),
        ("reviewers:\n\u00a0\u00a0count: 2", 2, "no-break space"),
        ("ignore:\n  paths:\n  - *.md", 3, "Put quotes"),
        ("ignore:\n  paths:\n  - !keep.md", 3, "Put quotes"),
        ("ignore:\n  paths:\n  - docs\\api", 3, "forward slashes"),
        ("ignore:\n  paths:\n  - a\n  - '[z-a]'", 4, "not a path pattern"),
        ("ignore:\n  paths:\n  - \u201cdocs/\u201d", 3, "curly quotes"),
        ("ignore:\n  titles:\n  - [WIP]", 3, "must be text"),
        ("ignore:\n  titles: ['wip]\nmode: shadow\n", 2, "quote is not closed"),
        ("mode: shadow\n\nmode: request", 3, "repeats a name from line 1"),
        ("- mode", 1, "must hold"),
        ("mode: shadow\ngithub:\n  api_url: x", 2, "github can be set only by the bot's operator"),
        ("training: {threads: 64}", 1, "operator"),
        ("labels:\n  workflow_labels: [bug]", 2, "operator"),
        ("labels:\n  topic_labels: [lgtm]", 2, "operator"),
    ],
)
def test_a_fault_is_given_with_its_line_and_cause(text, line, problem):
    with pytest.raises(InvalidRepoSettings, match=problem) as caught:
        read(text)
    assert caught.value.line == line


ALIASES_OF_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 20)}]\n" for n in range(1, 8)
)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"#" * 70_000, "larger than 64 KiB"),
        (b"ignore: {paths: [&a %s%s]}" % (b"a" * 400, b", *a" * 400), "64 KiB, counting its aliases"),
        (b"[" * 60_000, "nested"),
        (b"a: &a [*a]", "nested"),
        (ALIASES_OF_ALIASES.encode(), "more than 5,000 values"),
        ("ignore: {titles: [caf\u00e9]}".encode("cp1252"), "Save it as UTF-8"),
        (b'mode: "\\UFFFFFFFF"', "backslash"),
        (b'mode: "\\ud800"', "backslash"),
    ],
    ids=[
        "size",
        "repeated text",
        "nesting",
        "cycle",
        "aliases",
        "code page",
        "no character",
        "half a character",
    ],
)
def test_a_file_past_a_limit_is_refused(content, problem):
    with pytest.raises(InvalidRepoSettings, match=problem):
        read_repo_settings(content, RepoSettings())


def test_an_alias_may_repeat_a_list():
    pools = read("reviewers:\n  pools:\n  - members: &core [a, b]\n  - members: *core").reviewers.pools
    assert pools[1].members == ("@a", "@b")


@pytest.mark.parametrize(
    ("section", "operators", "wish"),
    [
        ("labels", {"enabled": False}, "enabled: true"),
        ("reviewers", {"enabled": False}, "enabled: true"),
        ("commands", {"enabled": False}, "enabled: true"),
        ("commands", {"cooldown_seconds": 60}, "cooldown_seconds: 0"),
        ("labels", {"in_depth_label": "off"}, "in_depth_label: deep"),
        ("labels", {"allow": []}, "also_allow: [bug]"),
    ],
)
def test_what_the_operator_switched_off_stays_off(section, operators, wish):
    content, defaults = f"{section}:\n  {wish}".encode(), RepoSettings.model_validate({section: operators})
    assert read_repo_settings(content, defaults) == defaults
    assert overruled(content, defaults) == [f"{section}.{wish.partition(':')[0]}"]


def test_a_repository_can_enter_shadow_mode_and_cannot_leave_the_operators():
    assert read("mode: shadow").mode == "shadow"
    assert read("mode: request", mode="shadow").mode == "shadow"
    assert read("mode: request", mode="command").mode == "request"


@pytest.mark.parametrize("section", ["reviewers", "commands", "labels"])
def test_a_repository_can_switch_each_feature_off(section):
    assert not getattr(read(f"{section}: {{enabled: No}}"), section).enabled


def test_paths_are_matched_as_in_gitignore():
    ignore = read("ignore: {paths: [vendor/, '*.snap', '!vendor/patches/', ./build]}").ignore
    assert all(map(ignore.covers_path, ["vendor/a/b.go", "x/vendor/c", "x/new\nline.snap", "build/a"]))
    assert not any(map(ignore.covers_path, ["vendor/patches/a", "vendors/a", "a.snapshot", "x/build/a"]))


def test_a_pool_without_paths_covers_everything():
    broad, narrow = read(
        "reviewers: {pools: [{members: [a]}, {members: [b], paths: [/ui/]}]}"
    ).reviewers.pools
    assert broad.covers(".a/b") and narrow.covers("ui/b") and not narrow.covers("a/ui/b")


def test_only_a_star_is_special_in_authors_and_titles():
    ignore = read("ignore: {authors: ['renovate[bot]', '*-ci'], titles: [WIP, '[skip] *', 'why?']}").ignore
    assert all(map(ignore.covers_author, ["Renovate[bot]", "shop-CI"]))
    assert not any(map(ignore.covers_author, ["renovateb", "shop-city"]))
    assert all(map(ignore.covers_title, ["[wip] Cart", "Cart (WIP)", "[Skip]\u00a0this", "But why?"]))
    assert not any(map(ignore.covers_title, ["Swipe to pay", "s this", "Do [skip] this", "whys"]))


def test_patterns_that_would_backtrack_for_years_get_an_answer():
    stars = "*a" * 40 + "b"
    policy = read(f"ignore: {{paths: ['{stars}'], titles: ['{stars}']}}\nlabels: {{allow: ['{stars}']}}")
    for matches in (policy.ignore.covers_path, policy.ignore.covers_title, policy.labels.allows):
        assert matches("a" * 200 + "b") and not matches("b" + "a" * 200)


NAMES = st.sampled_from([place[-1] for place, _ in walk(RepoSettings)]) | st.text("@#`<[\n/a", max_size=6)
VALUES = st.recursive(
    st.text(max_size=6) | st.integers(-1, 11) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
FILES = st.dictionaries(NAMES, VALUES, max_size=2).map(yaml.safe_dump) | st.text(
    "mode:[]{}&*!@#'\"\\-?|%, \n\t"
)


@settings(max_examples=300)
@given(FILES)
def test_any_file_gives_a_policy_or_a_problem_that_is_safe_to_show(text):
    try:
        assert read(text, mode="shadow").mode == "shadow"
    except InvalidRepoSettings as invalid:
        assert all(re.fullmatch(r"[^/@#`<\n][^@#`<\n]{0,300}", each.problem) for each in invalid.problems)
