import pytest

from coralbot.domain.labels import Term
from coralbot.importers.glossary import read_glossary
from coralbot.models.labels.knowledge import Glossary, builtin_terms

NAMES = (
    "c c++ c# .net go make rest spring spring-boot unit-test nodejs multithreading cache patch library "
    "generics https http windows docker to-do 缓存"
)
GLOSSARY = Glossary([*(Term(name, "...") for name in NAMES.split()), Term("kubernetes", "...", ("k8s",))])


def found(text, limit=10, glossary=GLOSSARY):
    return [glossary.terms[index].name for index in glossary.find(text, limit)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DOCKER on K8s, then Docker again", "docker kubernetes"),
        ("Docker's caches, patches and libraries", "docker cache patch library"),
        ("a generic", "generics"),
        ("Unit tests", "unit-test"),
        ("unit_test", "unit-test"),
        ("UnitTest", "unit-test"),
        ("a unit. Test it, or a unit\ntest", ""),
        ("with Spring Boot", "spring-boot"),
        ("with Spring and boot", "spring"),
        ("multi-threading in Node.js", "multithreading nodejs"),
        ("C++17, C# and .NET but not in C", "c++ c# .net c"),
        ("example.net, a net, part c, c#12", ""),
        ("http or https", "http https"),
        ("Go on, make the rest go. Make It Go. What to do?", ""),
        ("written in Go, by `make`, over REST", "go make rest"),
        ("Go 1.22 is out", "go"),
        ("a window", ""),
        ("on windows", "windows"),
        ("使用Docker修复缓存问题", "docker 缓存"),
        ("dockerless", ""),
        ("", ""),
    ],
)
def test_terms_are_found_in_order(text, expected):
    assert found(text) == expected.split()


def test_no_more_than_asked_for():
    assert found("docker docker cache patch", limit=2) == ["docker", "cache"]
    assert found("docker", limit=0) == []


def test_the_earlier_source_wins():
    terms = [
        Term("area/db", "Ours", ("Data-Base",)),
        Term("database", "Theirs", ("dbms",)),
        Term("+", "None"),
    ]
    assert Glossary(terms).find("databases + a DBMS", 5) == [0, 1]


def test_every_built_in_spelling_finds_its_own_term():
    glossary = Glossary(builtin_terms())
    assert len(glossary.terms) >= 150
    for index, term in enumerate(glossary.terms):
        for spelling in (term.name, *term.aliases):
            assert glossary.find(f"`{spelling}`", 2) == [index], spelling


def test_a_large_glossary_finds_nothing_in_plain_english(shared):
    glossary = Glossary(read_glossary(shared / "data" / "glossary.jsonl"))
    text = "I want to make this go less slowly if I can, so the next step is to move the first file to Redis."
    assert found(text, glossary=glossary) == ["redis"]
