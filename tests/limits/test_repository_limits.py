"""What a stranger can put in a repository, a pull request or a comment."""

import pytest

from tests.limits.capped import refusal, run

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 30}]\n" for n in range(7))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * 10_000_000, "larger than 64 KiB"),
        ("mode: " + "[" * 60_000, "nested more than 10 deep"),
        (LAUGHS, "more than 5,000 values"),
        ("ignore:\n  paths:\n" + f"  - {'a*' * 200}\n" * 130, "500"),
    ],
    ids=["size", "nesting", "aliases", "wildcards"],
)
def test_settings_past_a_limit_are_refused(clean_settings, tmp_path, text, cause):
    (tmp_path / "coralbot.yml").write_text(text)
    assert cause in refusal("settings", "check", "--repository", tmp_path / "coralbot.yml")


def test_codeowners_that_is_too_large_or_too_slow_to_match_names_nobody_and_says_why():
    script = r"""
import random
from coralbot.domain import ForgeKind
from coralbot.forges import codeowners

def read(text):
    return codeowners.read_codeowners(text.encode(), ForgeKind.GITLAB)

print(read("* @a\n" * 10_000_000).problem)
print(read("* @a\n" * 600_000).problem)
print(read("[" * 3_000_000).problem)

# Unbounded, each of these takes from half a minute to a quarter of an hour.
codeowners.MAX_SECONDS = 0.2
letters = lambda count: random.choices("abcdefgh", k=count)
random.seed(0)
paths = ["".join(letters(1_000)) for _ in range(3_000)]
owners = " ".join(f"@dev-{n}" for n in range(100))
for text in (
    "".join(f"*{'*'.join(letters(200))} @b\n" for _ in range(100)),
    "".join(f"[{n}]\n* {owners}\n" for n in range(900)),
):
    slow = read(f"* @a\n{text}")
    assert not slow.problem and slow.groups_for(paths) == []
    assert slow.groups_for(["x"])
assert [group.paths for group in read("* @a").groups_for(["a" * 4_096, "b" * 4_097])] == [("a" * 4_096,)]
"""
    output = run(script)
    assert all(cause in output for cause in ("3 MiB", "20,000 rules", "1,000 question marks"))
    assert output.count("took over 0.2 s to match") == 2


def test_huge_diffs_and_descriptions_are_cut_before_they_are_parsed():
    script = r"""
from coralbot.forges.content import bounded_diff
from coralbot.models.labels.dataflow import read_data_flow

hunk = "@@ -1 +1 @@\n" + "+total = total + price\n" * 2_000
assert 0 < len(bounded_diff((f"{n}.py", hunk) for n in range(3_000))) <= 6_000
header = "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n"
for body, diff in (
    ("", (header + hunk) * 1_000),
    ("", header + "+a = " + "(" * 50_000_000),
    ("```c\n" + "{" * 50_000_000, ""),
    (">" * 1_000_000 + "\n```python\n" * 1_000_000, header + "+a = b"),
):
    assert 0 < len(read_data_flow(body, diff).tokens) <= 256
"""
    run(script)


def test_a_comment_past_a_limit_runs_no_command_and_gets_one_hint():
    script = r"""
from coralbot.bot.commands.parsing import read_commands

call = "/suggest-reviewers"
for body in (f"{call}\n" * 1_000_000, f"{call}\n\n" * 900, f"{call} away {'1 ' * 9_000}"):
    (hint,) = read_commands(body, 0)
    assert hint.command.name == "unclear"
    print(hint.argument)
"""
    output = run(script)
    assert all(cause in output for cause in ("too long to read", "at most 5", "too long for a command"))
