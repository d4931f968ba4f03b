import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralbot.models.labels.dataflow import MAX_TOKENS, DataFlow, read_data_flow
from coralbot.models.labels.dataflow.syntax import MAX_TOKEN_CHARACTERS

EXTENSIONS = ["py", "java", "js", "ts", "tsx", "go", "c", "cpp", "cs", "rs", "rb", "php"]
TOTAL = """\
import java.util.List;

public class Totals {
    public static int total(List<Integer> prices) {
        int sum = 0;
        for (int price : prices) {
            sum += price;
        }
        return sum;
    }
}
"""


def diff(path, *hunks):
    header = f"diff --git a/{path} b/{path}\nindex 1..2 100644\n--- a/{path}\n+++ b/{path}\n"
    return header + "".join(f"@@ -1,3 +1,3 @@ def near():\n{hunk}\n" for hunk in hunks)


def added(code):
    return "+" + code.replace("\n", "\n+")


def flows(flow):
    names = [flow.tokens[token] for token in flow.variables]
    return {f"{names[to]}<{names[source]}" for to, source in flow.edges}


def assert_sound(flow, most=64):
    assert len(flow.tokens) <= MAX_TOKENS
    assert all(0 < len(token.encode().decode()) <= MAX_TOKEN_CHARACTERS for token in flow.tokens)
    assert len(flow.variables) <= most
    assert list(flow.variables) == sorted(set(flow.variables) & set(range(len(flow.tokens))))
    assert {node for edge in flow.edges for node in edge} == set(range(len(flow.variables)))
    assert all(to != source for to, source in flow.edges)


def test_tokens_are_leaves_without_comments_and_edges_join_nodes():
    flow = read_data_flow('```py\nx = a  # why\nsay("two words", x)\n```', "")
    assert flow == DataFlow(
        ("x", "=", "a", "say", "(", '"two words"', ",", "x", ")"), (0, 2, 7), ((0, 1), (2, 0))
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(diff("a.py", "     x = a\n-    y = old\n+    y = x"), "x<a x<x y<x", id="the new side"),
        pytest.param(diff("a.py", " x = a\n-y = old"), "x<a y<old", id="a removal"),
        pytest.param(diff("a.py", "+x = a", "+y = x"), "x<a y<x", id="hunks apart"),
        pytest.param(diff("a.md", "+x = a") + diff("b.RS", "+let y = b;"), "y<b", id="code files only"),
        pytest.param(diff("a.py", "+x = a").replace("\n", "\r\n"), "x<a", id="CRLF"),
        pytest.param(diff("a.py", "+x = a\n\\ No newline at end of file"), "x<a", id="no newline"),
        pytest.param(diff("a.py", "+x = a") + diff("b.py", "+y = b")[:60], "x<a", id="cut in a header"),
        pytest.param('--- "a/\\303.go"\n+++ /dev/null\n@@ -1 +0,0 @@\n-x := a', "x<a", id="a deleted file"),
        pytest.param("--- a.c\t2024\n+++ a.c\t2024\n@@ -1 +1 @@\n+x = a;", "x<a", id="diff -u"),
        pytest.param(diff("a.c", "  * y = b;\n  */\n+int x = a;"), "x<a", id="begun in a comment"),
        pytest.param(
            diff("a.java", "   }\n }\n+void f(int a) {\n+  if (a) {\n+    x = a;"), "a<a x<a", id="unbalanced"
        ),
        pytest.param(
            diff("a.py", "         x = a\n+    else:\n+        y = b"), "x<a y<b", id="begun in an if"
        ),
        pytest.param(diff("a.rb", "   end\n+  def f(a)\n+    x = a"), "a<a x<a", id="no end"),
    ],
)
def test_hunks(text, expected):
    assert flows(read_data_flow("", text)) == set(expected.split())


LICENCE = "Copyright (c) 2024 Acme, Inc.\n{0}Licensed under the Apache License (the License);"


@pytest.mark.parametrize(
    "header",
    [
        "// " + LICENCE.format("// ") + "\n" + "// Use it as is.\n" * 200,
        "/*\n" + LICENCE.format(""),
        " * " + LICENCE.format(" * "),
        "#pragma once\n#include <map>\nusing std::map;",
    ],
    ids=["long", "cut off", "begun earlier", "imports"],
)
def test_a_hunk_of_licence_or_imports_is_not_read(header):
    flow = read_data_flow("", diff("a.h", added(header)) + diff("b.cpp", "+x = a;"))
    assert flow.tokens == ("x", "=", "a", ";")


def test_the_hunk_that_changes_most_is_read_first_and_tests_last():
    tests = diff("a_test.py", "+t = 1\n+t = 2\n+t = 3")
    flow = read_data_flow("", tests + diff("a.py", " u = 1\n u = 2\n+small = 1", "+large = 1\n+large = 2"))
    assert list(dict.fromkeys(filter(str.isalpha, flow.tokens))) == ["large", "u", "small", "t"]


def test_the_diff_comes_before_the_description_and_nothing_is_made_up():
    flow = read_data_flow("```js\ny = b\n```", diff("a.c", "+if (a) { f(a"))
    assert " ".join(flow.tokens) == "if ( a ) { f ( a y = b"


@pytest.mark.parametrize(
    "body",
    [
        f"```Java title=Totals.java\n{TOTAL}```",
        f"1. Run:\n\n   ~~~java\n   {TOTAL.replace(chr(10), chr(10) + '   ')}~~~",
        f"```java\n{TOTAL}",
        f"```\n{TOTAL}```",
        "Like this:\n\n    " + TOTAL.replace("\n", "\n    "),
        f"```diff\n{diff('Totals.java', added(TOTAL))}```",
        f"```diff\n{added(TOTAL)}\n```",
    ],
    ids=["named", "in a list", "unclosed", "unnamed", "indented", "a diff", "a diff with no header"],
)
def test_blocks(body):
    assert flows(read_data_flow(body, "")) == {
        "prices<prices",
        "price<prices",
        "price<price",
        "sum<price",
        "sum<sum",
    }


@pytest.mark.parametrize(
    "body",
    [
        "",
        "Set x = a, as `y = x` did.",
        "修复了缓存的问题。" * 500,
        "```toml\nx = a\n```",
        "<!--\n```py\nx = a\n```\n-->",
        '```\n<?xml version="1.0"?>\n<project>\n  <name lang="en">api</name>\n</project>\n```',
        "```py\n" + random.Random(0).randbytes(5_000).decode("latin-1"),
    ],
    ids=["empty", "prose", "Chinese", "another language", "a comment", "unnamed XML", "binary"],
)
def test_what_is_not_code_has_no_flow(body):
    assert read_data_flow(body, body) == DataFlow()


@pytest.mark.parametrize("most", [0, 1, 2, 7, 64])
def test_the_first_variables_are_kept(most):
    flow = read_data_flow("", diff("a.py", added("a = b\n" + "a = a + b\n" * 1_000)), most)
    assert_sound(flow, most)
    assert len(flow.variables) == (most if most > 1 else 0)
    assert max(flow.variables, default=0) < 2 * most + 1


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize(
    "piece",
    ["(", "{ x = a; ", "a = ", "a<", "for (;;) ", "while (a) { a = b; ", "名 = 值;", "x = '\ud83d';\n"],
    ids=ascii,
)
def test_deep_and_long_code_is_cut_short(extension, piece):
    flow = read_data_flow("", diff(f"a.{extension}", added(piece * 3_000)))
    assert flow.tokens
    assert_sound(flow)


def test_a_huge_diff_reads_as_its_beginning():
    small, huge = (diff("a.go", added("x = y + 1\n" * lines)) for lines in (100, 500_000))
    assert read_data_flow("", huge) == read_data_flow("", small) != DataFlow()


PIECES = (
    "a b $a $b _ 1 = += := ++ , ; . : ( ) [ ] { } => | \" ' # // /* */ \n \n\t if else elif for in as while "
    "do end switch match case default break continue return "
    "try catch except def fn func function let var int"
)


@given(st.lists(st.sampled_from(PIECES.split(" ")), max_size=80), st.integers(0, 20))
def test_any_jumble_gives_a_sound_graph_in_every_language(pieces, most):
    for extension in EXTENSIONS:
        assert_sound(read_data_flow("", diff(f"a.{extension}", added(" ".join(pieces))), most), most)


@given(st.randoms(use_true_random=True))
def test_every_flow_that_happens_when_a_program_runs_is_in_its_graph(rng):
    """Runs a random Python program in which each value is the line that assigned it."""
    lines = ["a = b = c = 0"]

    def write(depth, in_a_loop):
        for _ in range(rng.randint(1, 3)):
            indent = " " * depth
            kind = rng.choice(["set", "set", "if", "while"] if depth < 3 and len(lines) < 12 else ["set"])
            if kind == "set":
                lines.append(f"{indent}{rng.choice('abc')} = see({rng.choice('abc')}, {len(lines)})")
                continue
            lines.append(f"{indent}{kind} toss():")
            write(depth + 1, in_a_loop or kind == "while")
            if kind == "if" and in_a_loop and rng.random() < 0.5:
                lines.append(f"{indent} {rng.choice(['break', 'continue'])}")
            if kind == "if" and rng.random() < 0.5:
                lines.append(f"{indent}else:")
                write(depth + 1, in_a_loop)

    def see(assigned_at, line):
        happened.add((line, assigned_at))
        return line

    write(0, in_a_loop=False)
    code, happened = "\n".join(lines), set()
    for _ in range(100):
        exec(code, {"see": see, "toss": lambda: rng.random() < 0.6})

    flow = read_data_flow(f"```py\n{code}\n```", "", max_variables=MAX_TOKENS)

    def line_of(node):
        return int(next(token for token in flow.tokens[flow.variables[node] :] if token.isdigit()))

    reads = [(to, source) for to, source in flow.edges if flow.tokens[flow.variables[to] - 1] == "("]
    assert happened <= {(line_of(to), line_of(source)) for to, source in reads}
