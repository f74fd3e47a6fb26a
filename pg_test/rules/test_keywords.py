"""Recall by keyword, and by keyword and vector together."""

import pytest

from harness import Database
from harness.database import unique_name
from rules.callers import Tenant, contents

FOUND_BY = {
    "I run Debian 12 on my laptop": ["which Debian do I run?", "running", "LAPTOPS", "12"],
    "The user's daughter is allergic to peanuts": ["peanut", "daughter’s", "Daughters"],
    "Моя кошка любит свежую рыбу": ["кошки", "КОШКЕ", "что едят кошки?", "рыба"],
    "Купил зелёную ёлку": ["елка", "ЁЛКИ"],
    "我喜欢北京的烤鸭": ["烤鸭", "北京", "鸭", "你喜欢吃什么？"],
    "東京でラーメンを食べました": ["ラーメン", "ﾗｰﾒﾝ", "東京"],
    "저는 서울에서 삽니다": ["서울", "서울에"],
    "服务器运行PostgreSQL数据库": ["postgresql", "数据库"],
    "Meet at the caf\u00e9": ["cafe\u0301", "CAF\u00c9"],
    "Ｗｉｆｉ in the oﬃce": ["wifi", "office"],
    "Wohnt in der Hauptstraße": ["HAUPTSTRASSE"],
    "\ufeffInvoices are due": ["invoice", "invoice & (x | !y):*"],
    "soft\u00adware licence": ["software"],
    "Write to ops@example.org about error E1234": ["ops@example.org", "e1234"],
    "Ο ΣΟΦΟΣ": ["σοφος"],
}


@pytest.fixture(scope="module")
def reader(module_db):
    agent = Tenant(module_db).agent
    for text in FOUND_BY:
        agent.remember(text)
    return agent


@pytest.mark.parametrize(
    ("query", "text"), [(query, text) for text, queries in FOUND_BY.items() for query in queries]
)
def test_a_query_finds_its_memory_first(reader, query, text):
    assert contents(reader.recall(query, k=1)) == [text]


@pytest.mark.parametrize("query", ["zebra", "?!", "зебра", "斑马", "z" * 65536])
def test_a_query_without_a_known_word_finds_nothing(reader, query):
    assert reader.recall(query) == []


def test_cyrillic_folds_under_the_c_locale(cluster):
    db = Database(cluster, unique_name("db"))
    cluster.psql(f"CREATE DATABASE {db.name} TEMPLATE template0 LOCALE 'C' ENCODING 'UTF8'")
    try:
        db.superuser.execute("CREATE EXTENSION agent_memory")
        agent = Tenant(db).agent
        agent.remember("КОШКИ спят")
        assert contents(agent.recall("кошка")) == ["КОШКИ спят"]
    finally:
        db.drop()


def test_stop_words_count_only_when_there_is_nothing_else(agent):
    agent.remember("to be or not to be")
    agent.remember("Hamlet")
    assert contents(agent.recall("to be Hamlet")) == ["Hamlet"]
    assert contents(agent.recall("to be")) == ["to be or not to be"]


def test_rare_words_more_words_and_shorter_texts_rank_higher(agent):
    agent.fill(30, "green apple")
    texts = ["green quince", "yellow quince", "yellow quince jam jars stand near old cellar doors"]
    for text in texts[::-1]:
        agent.remember(text)
    found = agent.recall("green quince", k=4)
    assert contents(found[:3]) == texts
    assert found[0].score > found[1].score > found[2].score > found[3].score
    assert {memory.similarity for memory in found} == {None}


def test_a_word_repeated_very_often_still_counts(agent):
    for times in 255, 256, 257, 30000:
        agent.remember("q " * times)
    assert len(agent.recall("q")) == 4


def test_a_tenant_names_its_language_and_can_change_it(db):
    agent = Tenant(db, language="german").agent
    agent.remember("Die Häuser running")
    assert agent.recall("Haus") and not agent.recall("run")
    db.admin.call("alter_tenant", "acme", language="simple")
    assert agent.recall("HÄUSER") and not agent.recall("Haus")
    db.admin.call("alter_tenant", "acme", language="auto")
    assert agent.recall("run") and not agent.recall("Haus")


def test_hybrid_recall_takes_either_kind_of_match_and_prefers_both(agent):
    agent.remember("quince both", embedding=[1, 0, 0])
    agent.remember("vector alone", embedding=[10, 1, 0])
    agent.remember("quince alone")
    agent.remember("far away", embedding=[-1, 0, 0])
    agent.remember("neither")
    found = agent.recall("quince", embedding=[1, 0, 0])
    assert contents(found)[0] == "quince both"
    assert contents(found)[-1] == "far away"
    assert [m.score for m in found] == sorted((m.score for m in found), reverse=True)
    assert {m.content: m.similarity for m in found} == pytest.approx(
        {"quince both": 1, "vector alone": 0.995037, "quince alone": None, "far away": -1}
    )
    assert "quince alone" not in contents(agent.recall(embedding=[1, 0, 0]))


def test_scores_are_finite_when_nothing_tells_memories_apart(agent):
    for number in range(3):
        agent.remember("note", key=f"key {number}", embedding=[1, 0, 0])
        for query in "note", "zebra", None:
            found = agent.recall(query, embedding=[1, 0, 0])
            assert [abs(memory.score) < 1e6 for memory in found] == [True] * (number + 1)
