from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralbot.domain import ForgeKind
from coralbot.forges.codeowners import OwnerGroup, read_codeowners

GITHUB, GITLAB = ForgeKind.GITHUB, ForgeKind.GITLAB


def owners(text, kind, path):
    groups = read_codeowners(text.encode(), kind).groups_for([path])
    return " ".join(owner for group in groups for owner in group.owners)


@pytest.mark.parametrize(
    ("text", "path", "on_github", "on_gitlab"),
    [
        ("* @a\n*.md @b", "x/.y.md", "@b", "@b"),
        ("*.md @b\n* @a", "y.md", "@a", "@a"),
        ("*.md @a\n/docs/ @b\n*.md @c", "docs/x.md", "@c", "@b"),
        ("*.md @a\n/docs/ @b\n*.md @c", "x.md", "@c", "@c"),
        ("[Docs] @a @b, @c\n*.md", "x.md", "", "@a @b"),
        ("[Docs] @a # was @b\n*.md", "x.md", "", "@a"),
        ("My\\ Docs/ @a # was @b", "My Docs/x", "@a", "@a @b"),
        ("[Docs][2] @writers\ndocs/", "docs/x", "", "@writers"),
        ("* @a\n/docs/", "docs/x", "", ""),
        ("* @a\n/docs/ # nobody", "docs/x", "", ""),
        ("* @a\n/docs/ nobody", "docs/x", "@a", ""),
        ("a/b.md @a", "a/b.md", "@a", "@a"),
        ("a/b.md @a", "x/a/b.md", "", "@a"),
        ("b.md @a", "x/ab.md", "", ""),
        ("/dir @a", "dir/x/y", "@a", ""),
        ("/dir @a", "dir", "@a", "@a"),
        ("dir/ @a", "x/dir/y/z", "@a", "@a"),
        ("dir/ @a", "dir", "", ""),
        ("/dir/* @a", "dir/x", "@a", "@a"),
        ("/dir/* @a", "dir/x/y", "", ""),
        ("/* @a", "dir/x", "", ""),
        ("/dir/** @a", "dir/x/y", "@a", ""),
        ("/dir/**/* @a", "dir/x/y", "@a", "@a"),
        ("/dir/**/*.md @a", "dir/x.md", "@a", "@a"),
        ("/Docs/ @a", "docs/x", "", ""),
        ("* @a\n!*.md", "x.md", "@a", ""),
        ("!*.md\n* @a", "x.md", "@a", ""),
        ("/[a-c].md @a", "b.md", "", "@a"),
        ("/app/\\[id\\]/ @a", "app/[id]/x", "@a", "@a"),
        ("\\#x @a", "#x", "", "@a"),
        (
            "* dev.1@example.com @o/t @g/s/t @@maintainer",
            "x",
            "dev.1@example.com @o/t",
            "dev.1@example.com @o/t @g/s/t @@maintainer",
        ),
        ("* @a\n/x[ @b\n/x\\\n! @c", "x", "@a", "@a"),
        ("\ufeff*\t@a\r\n\r\n  /caf\u00e9/\u00a0@b,\u00a0@c \r\n", "caf\u00e9/new\nline", "@b @c", "@b @c"),
    ],
)
def test_each_forge_is_read_in_its_own_dialect(text, path, on_github, on_gitlab):
    assert (owners(text, GITHUB, path), owners(text, GITLAB, path)) == (on_github, on_gitlab)


def test_every_gitlab_section_applies_and_those_of_one_name_merge():
    text = b"* @all\n^[User Docs] @old\n*.md\n^[Style] @editors\n*.md\n"
    text += b"[user docs][2] @writers\n/docs/\n!/docs/old.md"
    assert set(read_codeowners(text, GITLAB).groups_for(["docs/a.md", "docs/old.md", "b.md"])) == {
        OwnerGroup(("@all",), ("docs/a.md", "docs/old.md", "b.md")),
        OwnerGroup(("@editors",), ("docs/a.md", "docs/old.md", "b.md"), "Style", 0, is_optional=True),
        OwnerGroup(("@writers",), ("docs/a.md",), "User Docs", 2),
        OwnerGroup(("@old",), ("b.md",), "User Docs", 2),
    }


def test_paths_with_the_same_owners_make_one_group_and_the_largest_comes_first():
    groups = read_codeowners(b"a @x\nb @Y @z\nc @z @y", GITHUB).groups_for(["a", "b", "c", "c", "d"])
    assert groups == [OwnerGroup(("@Y", "@z"), ("b", "c")), OwnerGroup(("@x",), ("a",))]


@pytest.mark.parametrize(
    ("name", "path", "expected"),
    [
        ("github/atlantis", "a/b.go", "@runatlantis/maintainers @runatlantis/core-contributors"),
        ("github/dd-trace-go", "contrib/gin/appsec.go", "@DataDog/asm-go"),
        ("github/dd-trace-go", "internal/traceprof/a.go", "@DataDog/profiling-go"),
        ("github/packit-service", "packit_service/utils.py", "@lbarcziova @mfocko"),
        ("github/packit-service", "x/packit_service/utils.py", "@packit/the-packit-team"),
        ("github/prometheus", "web/ui/module/a.ts", "@prometheus/default-maintainers @juliusv @nexucis"),
        ("github/prometheus", "discovery/aws/a.go", "@prometheus/default-maintainers"),
        (
            "gitlab/gitlab-runner",
            "docs/a.md",
            "@gitlab-com/runner-maintainers @gitlab-com/runner-docs-maintainers",
        ),
        (
            "gitlab/gitlab-runner",
            "x/magefiles/hosted_runners.go",
            "@gitlab-com/runner-maintainers @gitlab-org/production-engineering/runners-platform",
        ),
        ("gitlab/omnibus-gitlab", "doc/install/a.md", "@axil @eread"),
        ("gitlab/omnibus-gitlab", "argo_translation.yml", "@gitlab-com/localization/maintainers/tech-docs"),
        ("gitlab/swanky", "core/party/src/lib.rs", "@amaloz @cphifer @rissa"),
        ("gitlab/swanky", "edge/schmivitz/a.rs", "@benoit.razet @marcella"),
    ],
)
def test_real_files_give_their_owners(shared, name, path, expected):
    text = (shared / f"forges/codeowners/{name}.CODEOWNERS").read_text("utf-8")
    assert owners(text, ForgeKind(name.partition("/")[0]), path) == expected


@pytest.mark.parametrize("kind", ForgeKind)
def test_each_of_3000_paths_finds_its_rule_among_5000(kind):
    text = "".join(f"/src/module-{n}/**/*.py @dev-{n}\n" for n in range(5_000))
    groups = read_codeowners(text.encode(), kind).groups_for(
        f"src/module-{n}/a.py" for n in range(2_000, 5_000)
    )
    assert [group.owners for group in groups] == [(f"@dev-{n}",) for n in range(2_000, 5_000)]


@pytest.mark.parametrize("kind", ForgeKind)
def test_a_pattern_that_would_backtrack_for_years_gets_an_answer(kind):
    text = f"{'*a' * 40}b @a\n{'**/a/' * 40}b @b"
    assert owners(text, kind, "b" + "a" * 200) == owners(text, kind, "b/" + "a/" * 200 + "c") == ""
    assert owners(text, kind, "a/" * 200 + "b") == "@b"


def test_long_rules_with_ranges_are_all_read():
    text = "".join(f"/[abcd][efgh]{n:0400} @dev-{n}\n" for n in range(100))
    assert owners(text, GITLAB, f"ae{99:0400}") == "@dev-99"


@pytest.mark.parametrize(
    ("rest", "problem"),
    [
        (b"#" * 3 * 1024**2, "larger than 3 MiB"),
        (b"a @b\n" * 20_000, "20,000 rules"),
        (b"".join(b"%s%d @b\n" % (b"*a" * 10, n) for n in range(5_000)), "50,000 stars"),
        (b"".join(b"?[ab]%d @b\n" % n for n in range(501)), "1,000 question marks"),
        (b"".join(b"[%d]\na @b\n" % n for n in range(1_000)), "1,000 sections"),
        ("a @b".encode("utf-16"), "UTF-8"),
    ],
    ids=["size", "rules", "stars", "ranges", "sections", "encoding"],
)
def test_a_file_past_a_limit_names_no_owners_and_says_why(rest, problem):
    codeowners = read_codeowners(b"* @a\n" + rest, GITLAB)
    assert problem in codeowners.problem and codeowners.groups_for(["x"]) == []


def segments(alphabet):
    return st.lists(
        st.text(alphabet, min_size=1, max_size=2).filter(lambda text: text != "**"), min_size=1, max_size=3
    )


@settings(max_examples=200)
@given(st.lists(segments("ab*?"), max_size=6, unique_by=tuple), segments("ab"))
def test_gitlab_agrees_with_matching_each_rule_folder_by_folder(patterns, path):
    text = "".join(f"/{'/'.join(pattern)} @dev-{n}\n" for n, pattern in enumerate(patterns))
    fitting = [
        n for n, each in enumerate(patterns) if len(each) == len(path) and all(map(fnmatchcase, path, each))
    ]
    assert owners(text, GITLAB, "/".join(path)) == (f"@dev-{fitting[-1]}" if fitting else "")


@settings(max_examples=200)
@given(st.text("ab/*?[]^!#\\@- \n\u00e9"), st.text(), st.sampled_from(ForgeKind))
def test_any_file_is_read_and_gives_only_owners_that_it_holds(text, path, kind):
    assert all(
        owner in text and "@" in owner
        for owner in owners(f"* @a\n{text}", kind, path).split()
        if owner != "@a"
    )
