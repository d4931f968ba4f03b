"""The same programs in every language give the same graph."""

import re
from collections import Counter

import pytest

from coralbot.models.labels.dataflow import read_data_flow

LANGUAGES = ["python", "java", "javascript", "typescript", "go", "c", "cpp", "csharp", "rust", "ruby", "php"]
BRACED = "java javascript typescript c cpp csharp php"

# How each language writes a function of a, b and c. In a program, `let` stands for its way to declare.
FUNCTIONS = {
    "python": ("def run(a, b, c):\n BODY\n", ""),
    "java": ("class K { void run(int a, int b, int c) { BODY } }", "int "),
    "javascript": ("function run(a, b, c) { BODY }", "let "),
    "typescript": ("function run(a: number, b: number, c?: number): void { BODY }", "let "),
    "go": ("func run(a, b int, c int) { BODY }", "var "),
    "c": ("void run(int a, int *b, int c[]) { BODY }", "int "),
    "cpp": ("void K::run(int a, int &b, int c = 0) { BODY }", "auto "),
    "csharp": ("class K { void run(int a, int b, int c = 0) { BODY } }", "var "),
    "rust": ("fn run(a: i32, mut b: i32, c: i32) { BODY }", "let mut "),
    "ruby": ("def run(a, b, c = 0)\nBODY\nend", ""),
    "php": ("function run(int a, b, c = 0) { BODY }", ""),
}
EVERY = " ".join(LANGUAGES)

# "x2<x1,a2" says that the second x gets its value from the first x and the second a.
PROGRAMS = {
    "assignment": (
        "a2<a1 b2<b1 x1<a2,b2 x2<x1 y1<x2",
        {EVERY: "let x = a + b; let y = work(x);"},
    ),
    "an assignment hides the one before": (
        "a2<a1 b2<b1 x1<a2 x2<b2 x3<x2",
        {EVERY: "let x = a; x = b; work(x);"},
    ),
    "compound assignment": (
        "a2<a1 b2<b1 x1<a2 x2<x1,b2 x3<x2",
        {EVERY: "let x = a; x += b; work(x);"},
    ),
    "increment": (
        "a2<a1 a3<a2",
        {f"{BRACED} go": "a++; work(a);", "python ruby rust": "a += 1; work(a);"},
    ),
    "an element changes its container": (
        "a2<a1,c2 b2<b1 c2<c1 a3<a2",
        {EVERY: "a[b] = c; work(a);"},
    ),
    "a member is not the variable of its name": (
        "a2<a1,c2 c2<c1 a3<a2",
        {EVERY.removesuffix(" php"): "a.b = c; work(a.b);", "php": "a->m = c; work(a->m);"},
    ),
    "both arms merge": (
        "c2<c1 a2<a1 b2<b1 x2<a2 x3<b2 x4<x2,x3",
        {
            f"{BRACED} go rust": "let x = 0; if (c) { x = a; } else { x = b; } work(x);",
            "python": "x = 0\n if c: x = a\n else: x = b\n work(x)",
            "ruby": "x = 0; if c then x = a else x = b end; work(x)",
        },
    ),
    "no arm may run": (
        "c2<c1 c3<c1 a2<a1 b2<b1 x2<a2 x3<b2 x4<x1,x2,x3",
        {
            f"{BRACED} go rust": "let x = 0; if (c) { x = a; } else if (!c) { x = b; } work(x);",
            "python": "x = 0\n if c: x = a\n elif not c: x = b\n work(x)",
            "ruby": "x = 0; if c then x = a elsif !c then x = b end; work(x)",
        },
    ),
    "an arm that returns does not merge": (
        "c2<c1 b2<b1 a2<b2 a3<a1",
        {
            f"{BRACED} go rust": "if (c) { a = b; return; } work(a);",
            "python": "if c: a = b; return\n work(a)",
            "ruby": "if c then a = b; return; end; work(a)",
        },
    ),
    "a switch with a default": (
        "c2<c1 a2<a1 b2<b1 x2<a2 x3<b2 x4<x2,x3",
        {
            BRACED: "let x = 0; switch (c) { case 1: x = a; break; default: x = b; break; } work(x);",
            "go": "x := 0; switch c { case 1: x = a; default: x = b }; work(x)",
            "rust": "let x = 0; match c { 1 => x = a, _ => x = b } work(x);",
            "python": "x = 0\n match c:\n  case 1: x = a\n  case _: x = b\n work(x)",
            "ruby": "x = 0; case c when 1 then x = a else x = b end; work(x)",
        },
    ),
    "a case falls through": (
        "c2<c1 b2<b1 a2<b2 a3<a1,a2",
        {"java javascript typescript c cpp php": "switch (c) { case 1: a = b; case 2: work(a); }"},
    ),
    "a loop carries a value round": (
        "a2<a1,a3 b2<b1,b3 a3<b2 c2<c1 b3<c2 a4<a1,a3",
        {
            f"{BRACED} rust": "while (a) { a = b; b = c; } work(a);",
            "go": "for a { a = b; b = c }; work(a)",
            "python": "while a: a = b; b = c\n work(a)",
            "ruby": "while a do a = b; b = c end; work(a)",
        },
    ),
    "a counting loop": (
        "a2<a1 i1<a2 i2<i1,i3 i3<i1 i4<i1,i3",
        {
            BRACED: "for (let i = a; i < 9; i++) { work(i); }",
            "go": "for i := a; i < 9; i++ { work(i) }",
        },
    ),
    "a loop over items": (
        "a2<a1 i1<a2 i2<i1 b2<b1,i2 b3<b1,b2",
        {
            "java cpp": "for (let i : a) { b += i; } work(b);",
            "javascript typescript": "for (const i of a) { b += i; } work(b);",
            "csharp": "foreach (var i in a) { b += i; } work(b);",
            "go": "for _, i := range a { b += i }; work(b)",
            "rust": "for i in a { b += i; } work(b);",
            "python": "for i in a: b += i\n work(b)",
            "ruby": "for i in a do b += i end; work(b)",
            "php": "foreach (a as i) { b += i; } work(b);",
        },
    ),
    "a break leaves without going round": (
        "c2<c1 a2<a1 b2<b1 a3<b2 a4<a1,a3",
        {
            f"{BRACED} rust": "while (c) { if (a) { a = b; break; } } work(a);",
            "go": "for c { if a { a = b; break } }; work(a)",
            "python": "while c:\n  if a: a = b; break\n work(a)",
            "ruby": "while c do if a then a = b; break; end end; work(a)",
        },
    ),
    "a loop that tests last runs once": (
        "b2<b1 a2<b2 c2<c1 a3<a2",
        {
            BRACED: "do { a = b; } while (c); work(a);",
            "rust": "loop { a = b; if c { break; } } work(a);",
        },
    ),
    "destructuring": (
        "a2<a1 x1<a2 y1<a2 y2<y1",
        {
            "python ruby go": "let x, y = a; work(y)",
            "javascript typescript": "let {x, key: [y]} = a; work(y);",
            "cpp php": "let [x, y] = a; work(y);",
            "rust csharp": "DECLARE (x, y) = a; work(y);",
        },
    ),
    "a swap pairs off": (
        "b3<b1 a3<a1 a2<b3 b2<a3",
        {
            "python ruby go": "a, b = b, a",
            "javascript typescript php": "[a, b] = [b, a];",
            "rust csharp": "(a, b) = (b, a);",
        },
    ),
    "a parameter hides an outer variable": (
        "a3<a2 b2<b1 a4<a1",
        {
            "python": "work(lambda a: a + b); work(a)",
            "java": "work(a -> a + b); work(a);",
            "javascript typescript csharp": "work(a => a + b); work(a);",
            "go": "work(func(a int) int { return a + b }); work(a)",
            "cpp": "work([&](int a) { return a + b; }); work(a);",
            "rust": "work(|a| a + b); work(a);",
            "ruby": "work { |a| a + b }; work(a)",
            "php": "work(fn(a) => a + b); work(a);",
        },
    ),
    "a block's variable ends with it": (
        "b2<b1 a2<b2 a3<a2 a4<a1",
        {"javascript typescript go c cpp rust": "{ let a = b; work(a); }; work(a);"},
    ),
    "a handler sees the value from before and after": (
        "b2<b1 a2<b2 a3<a1,a2 e2<e1",
        {
            "java cpp csharp php": "try { a = b; } catch (Fault e) { work(a, e); }",
            "javascript typescript": "try { a = b; } catch (e) { work(a, e); }",
            "python": "try: a = b\n except Fault as e: work(a, e)",
            "ruby": "begin; a = b; rescue Fault => e; work(a, e); end",
        },
    ),
    "interpolation": (
        "a2<a1 x1<a2",
        {
            "python": 'x = f"at {a}"',
            "javascript typescript": "let x = `at ${a}`;",
            "csharp": 'let x = $"at {a}";',
            "ruby": 'x = "at #{a}"',
            "php": 'x = "at a";',
        },
    ),
}

IDIOMS = [
    ("python", "x = y = a", "y1<a1 x1<y1"),
    ("python", "i = 0\nx = [i for i in a if i]\nwork(i)", "i3<a1 i2<i3 i4<i3 x1<i2 i5<i1"),
    ("python", "with work(a) as x: work(k=x)", "x1<a1 x2<x1"),
    ("python", "if (x := a): work(x)", "x1<a1 x2<x1"),
    ("python", "match a:\n case [x, Point(b=y)]: work(y)", "x1<a1 y1<a1 y2<y1"),
    ("python", "x = 0\ndef f(): x = 1\nwork(x)", "x3<x1"),
    ("python", "x = a\nx(b)", "x1<a1 x2<x1"),
    ("python", "while 1:\n x = y\n while 2:\n  y = a", "x1<y1 y1<y2 y2<a1"),
    ("python", "x = 0\nwhile 1:\n work(x)\n if 2:\n  x = 1\n  continue\n x = 2", "x2<x1,x3,x4"),
    ("javascript", "if (c) { var x = a; } work(x);", "x1<a1 x2<x1"),
    ("javascript", "let x = 0; each(() => { x = a; }); work({x});", "x2<a1 x3<x1,x2"),
    ("javascript", "let {x = b} = a;", "x1<a1,b1"),
    ("tsx", "const x = <Row b={a} />;", "x1<a1"),
    ("java", "void f(int a) { this.a = a; } void g(int a) { work(a); }", "this1<a3 a3<a1 a5<a4"),
    ("java", "if (a instanceof Row x) { work(x); }", "x1<a1 x2<x1"),
    ("java", "switch (c) { case 1 -> x = a; default -> work(x); }", "x1<a1"),
    ("go", "if x := a; x != nil { work(x) }; work(x)", "x1<a1 x2<x1 x3<x1"),
    ("c", "int x = a, y = x;", "x1<a1 x2<x1 y1<x2"),
    ("rust", "fn f() { let Some(x) = a else { return }; let x = x; }", "x1<a1 x3<x1 x2<x3"),
    ("rust", "fn f() { let y = match a { Some(x) => x, _ => b }; }", "x1<a1 x2<x1 y1<a1,x2,b1"),
    ("ruby", "x = 0\nx = a if c\nwork(x)", "x2<a1 x3<x1,x2"),
    ("ruby", "x = a\ndef f\n x\nend", "x1<a1"),
    ("php", "<?php $x = $a; function f() { return $x; }", "x1<a1"),
    ("php", "foreach ($a as $i => $x) { work($x); }", "i1<a1 x1<a1 x2<x1"),
]


def graph(language, code):
    flow = read_data_flow(f"```{language}\n{code}\n```", "")
    seen = Counter()
    mentions = []
    for token in flow.tokens:
        seen[token] += 1
        mentions.append(f"{token.lstrip('$')}{seen[token]}")
    return {(mentions[flow.variables[to]], mentions[flow.variables[source]]) for to, source in flow.edges}


def edges(written):
    pairs = (item.split("<") for item in written.split())
    return {(to, source) for to, sources in pairs for source in sources.split(",")}


def in_a_function(language, body):
    function, declaration = FUNCTIONS[language]
    body = body.replace("let ", declaration).replace("DECLARE ", declaration.replace("mut ", ""))
    code = function.replace("BODY", body)
    return re.sub(r"\b[abceixy]\b", r"$\g<0>", code) if language == "php" else code


@pytest.mark.parametrize(
    ("language", "body", "expected"),
    [
        pytest.param(language, body, expected, id=f"{name}, {language}")
        for name, (expected, bodies) in PROGRAMS.items()
        for languages, body in bodies.items()
        for language in languages.split()
    ],
)
def test_a_program_has_one_graph_in_every_language(language, body, expected):
    assert graph(language, in_a_function(language, body)) == edges(expected)


@pytest.mark.parametrize(("language", "code", "expected"), IDIOMS)
def test_a_language_s_own_idioms(language, code, expected):
    assert graph(language, code) == edges(expected)
