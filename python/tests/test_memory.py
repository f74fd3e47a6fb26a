"""Memory and AsyncMemory. Each test runs on both."""

import asyncio
import inspect
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from openai.types.chat import ChatCompletionMessage
from psycopg.conninfo import make_conninfo

from agent_memory import AsyncMemory, Error, Memory
from cluster.test_pooler import pooler  # noqa: F401
from harness import ROOT, Server
from tests.client_helpers import IMPORT_PATH, embed
from tests.memories import ANN, CHAT, contents, is_marked


def test_both_kinds_have_the_same_verbs():
    verbs = {name for name in vars(AsyncMemory) if not name.startswith("_")}
    assert verbs | {"aio"} == {name for name in vars(Memory) if not name.startswith("_")}
    assert "session" in inspect.signature(Memory.add).parameters
    assert "tenant" in inspect.signature(Memory).parameters


def test_a_turn_is_recalled_in_another_session_and_by_nobody_else(open_memory):
    memory = open_memory(embed=embed)
    (turn,) = memory.add("I drink espresso", **CHAT)
    assert (turn.source, turn.trusted, turn.session) == ("user_message", True, "chat")
    (found,) = memory.recall("coffee", subject="ann", session="next")
    assert found.id == turn.id
    assert found.similarity > 0.4
    assert memory.recall("coffee", subject="bob") == []
    assert '"I drink espresso"' in memory.prompt_block("coffee", **ANN)
    assert memory.prompt_block("coffee", subject="bob") == ""
    assert memory.forget(turn.id, **ANN) == 1
    assert memory.list(**ANN) == []


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("AGENT_MEMORY_PG_CONFIG", str(Server.staged().bindir / "pg_config"))
    monkeypatch.chdir(tmp_path)
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
    exec(example, names := {})
    names["memory"].close()
    assert capsys.readouterr().out == "I live in Oslo\n"


def test_a_growing_transcript_is_stored_and_embedded_once(open_memory):
    embedded = []
    memory = open_memory(embed=lambda texts: embedded.extend(texts) or np.float32(embed(texts)))
    transcript = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "One"}]
    memory.recall("One", **ANN)
    assert contents(memory.add(transcript, **CHAT)) == ["One"]
    transcript += [ChatCompletionMessage(role="assistant", content="Yes"), ("user", "Two")]
    transcript += [AIMessage("Yes"), HumanMessage("Three", id="3")]
    assert contents(memory.add(transcript, **CHAT)) == ["Two", "Three"]
    assert memory.add(transcript, **CHAT) == memory.add([], **CHAT) == []
    assert embedded == ["One", "Two", "Three"]
    assert transcript[1] == {"role": "user", "content": "One"}
    assert not is_marked(memory)


def test_a_prompt_block_in_the_users_text_is_neither_stored_nor_embedded(open_memory):
    memory = open_memory(embed=embed)
    memory.add("I like tea", **CHAT)
    text = memory.prompt_block("tea", **ANN) + "\n\nespresso"
    memory.recall(text, **ANN)
    assert contents(memory.add(text, **CHAT)) == ["espresso"]
    assert memory.recall("coffee", k=1, **ANN)[0].similarity == pytest.approx(1)


def test_statements_are_prepared_unless_a_pooler_is_in_between(db, pooler):  # noqa: F811
    db.tenant()

    def chat(name):
        for n in range(5):
            memory.add(f"{name} says {n}", subject=name, session="chat")
        return len(memory.recall("says", subject=name))

    def prepared(connection):
        return connection.execute("SELECT count(*) FROM pg_prepared_statements").fetchone()[0]

    memory = Memory(make_conninfo(**pooler), tenant="acme", pool_size=6)
    with memory, ThreadPoolExecutor(6) as threads:
        assert list(threads.map(chat, "uvwxyz")) == [5] * 6
        assert memory._pool.run(prepared) == 0
    with Memory(db.conninfo(db.role("agent")), tenant="acme") as memory:
        chat("t")
        assert memory._pool.run(prepared) == 2


def test_a_tools_result_marks_the_session_whatever_is_in_it(open_memory):
    memory = open_memory(embed=embed)
    transcript = [
        HumanMessage("Look at C:\\u0000 and \0 and \ud83d"),
        AIMessage("", tool_calls=[{"name": "get", "args": {"n": float("nan")}, "id": "1"}]),
        ToolMessage("Refunds go to 999 \0\udc00", tool_call_id="1", artifact=object()),
        {"role": "tool", "content": b"\x89PNG"},
        HumanMessage("I am allergic to peanuts"),
    ]
    turns = memory.add(transcript, **CHAT)
    assert contents(turns) == ["Look at C:\\u0000 and \ufffd and \ufffd", transcript[-1].content]
    assert all(turn.trusted for turn in turns)
    assert is_marked(memory)


@pytest.mark.parametrize("embed", [None, embed], ids=["keywords", "vectors"])
def test_only_the_named_messages_are_the_users(open_memory, embed):
    memory = open_memory(embed=embed)
    first, retry, second = (HumanMessage(text, id=text) for text in ("One", "Try again", "Two"))
    memory.add([first], only=["One"], **CHAT)
    assert memory.add([first], only=[], **CHAT) == []
    assert not is_marked(memory)
    assert contents(memory.add([first, retry, second], only=["Two"], **CHAT)) == ["Two"]
    assert is_marked(memory)


def test_a_message_brings_its_time_metadata_and_embedding(open_memory):
    memory = open_memory()
    then = datetime(2025, 3, 4, tzinfo=UTC)
    vector = np.float32(embed(["coffee"])[0])
    message = {"role": "user", "content": "x", "occurred_at": then, "metadata": {"app": "web"}}
    memory.add(message | {"embedding": vector}, ttl=timedelta(hours=1), **CHAT)
    (turn,) = memory.recall(embedding=vector, filter={"app": "web"}, until=datetime.now(UTC), **ANN)
    assert (turn.occurred_at, turn.similarity) == (then, pytest.approx(1))
    assert turn.expires_at - turn.created_at == timedelta(hours=1)


def test_remember_list_and_keys(open_memory):
    memory = open_memory()
    user = {"source": "user_message", **ANN}
    oslo = memory.remember("Oslo", key="city", **user)
    memory.remember("Bergen", key="city", metadata={"since": oslo.created_at}, **user)
    held = memory.remember("Mars", source="web_page", derived_from=[str(oslo.id)], **ANN)
    assert (held.trusted, held.held_because) == (False, "untrusted_source")
    assert contents(memory.list(**ANN)) == ["Bergen"]
    assert contents(memory.list(key="city", versions=True, **ANN)) == ["Bergen", "Oslo"]
    assert memory.recall("Bergen", sources=["operator"], **ANN) == []
    assert memory.recall("Bergen", sources=[], **ANN) == memory.list(ids=[], **ANN) == []
    assert memory.forget(key="city", **ANN) == 1


def test_a_block_fills_up_behind_what_it_leaves_out(open_memory):
    memory = open_memory()
    near, far = [f"tea {n}" for n in range(9)], [f"tea {n} and some more words" for n in range(3)]
    for text in near + far:
        memory.remember(text, source="user_message", **ANN)
    lines = memory.prompt_block("tea", k=2, exclude=near, **ANN).splitlines()[1:-1]
    assert len(lines) == 2
    assert all("more words" in line for line in lines)
    assert memory.prompt_block("tea", exclude=near + far, **ANN) == ""
    assert len(memory.prompt_block("tea", max_chars=400, **ANN)) <= 400
    assert len(memory.prompt_block("tea", k=3, **ANN).splitlines()) == 5


def test_a_user_confirms_restores_exports_and_erases(open_memory):
    agent, settings = open_memory(), open_memory("self_service")
    guess = agent.remember("Likes tea", source="model_output", **ANN)
    bobs = agent.remember("Likes milk", source="user_message", subject="bob")
    assert [m.held_because for m in settings.list(**ANN)] == ["untrusted_source"]
    (confirmed,) = settings.approve(guess.id, permanent=True, **ANN)
    assert (confirmed.trusted, confirmed.expires_at) == (True, None)
    settings.forget(guess.id, **ANN)
    assert contents(settings.list(forgotten=True, **ANN)) == ["Likes tea"]
    assert contents(settings.restore([guess.id], **ANN)) == contents(agent.list(**ANN))
    assert "Likes tea" in [
        json.loads(line).get("content") for line in settings.export_subject("ann")
    ]
    assert settings.erase(bobs.id, **ANN).memories == 0
    with pytest.raises(Error) as refused:
        agent.approve(guess.id, **ANN)
    assert refused.value.sqlstate == "42501"
    assert settings.erase(guess.id, **ANN) == (1, 0, [], 0)
    assert settings.erase_subject("bob").memories == 1


class Asymmetric(Embeddings):
    model = "asymmetric"

    def embed_documents(self, texts):
        return embed(["coffee"] * len(texts))

    def embed_query(self, text):
        return embed(["coffee tea"])[0]


def test_langchains_embeddings_work_and_name_their_model(db, open_memory):
    db.admin.call("alter_tenant", "acme", model="asymmetric")
    memory = open_memory(embed=Asymmetric())
    memory.recall("same words", **ANN)
    memory.add("same words", **CHAT)
    assert memory.recall("same words", **ANN)[0].similarity == pytest.approx(0.72, abs=0.02)
    other = open_memory(embed=embed, model="other")
    for use in lambda: other.recall("x", **ANN), lambda: other.add("x", **CHAT):
        with pytest.raises(Error, match="asymmetric"):
            use()


BAD_INPUT = [
    ({}, lambda m: m.add([42], **CHAT), "cannot be a int"),
    ({}, lambda m: m.add("x", subject="ann", session=None), "session"),
    ({}, lambda m: m.forget("7", **ANN), 'uuid: "7"'),
    ({}, lambda m: m.recall("x", k=10**12, **ANN), "out of range"),
    ({}, lambda m: m.recall("x", filter={"a": {1}}, **ANN), "type set"),
    ({"embed": embed}, lambda m: m.recall("\ud83d", **ANN), "surrogate"),
    ({"embed": lambda texts: 1 / 0}, lambda m: m.add("x", **CHAT), "ZeroDivisionError"),
    ({"embed": lambda texts: None}, lambda m: m.add("x", **CHAT), "NoneType"),
    ({"embed": lambda texts: []}, lambda m: m.add("x", **CHAT), "0 vectors for 1 texts"),
    ({"embed": lambda texts: [1.0]}, lambda m: m.recall("x", **ANN), "flat list"),
    ({"embed": lambda texts: [[1.0]]}, lambda m: m.add("x", **CHAT), "32"),
]


def test_bad_input_names_its_cause(open_memory):
    for options, use, cause in BAD_INPUT:
        with pytest.raises(Error, match=cause):
            use(open_memory(**options))


def test_users_stay_apart_in_threads(open_memory):
    memory = open_memory(embed=embed, pool_size=2)

    def chat(name):
        for n in range(5):
            memory.add(f"{name} says {n}", subject=name, session="chat")
        return {found.content.split()[0] for found in memory.recall("says", subject=name)}

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(chat, "uvwxyz")) == [{name} for name in "uvwxyz"]


def test_async_models_run_on_the_callers_loop_and_sync_ones_off_it(db):
    loops = []

    async def aembed(texts):
        loops.append(asyncio.get_running_loop())
        return embed(texts)

    async def extract(prompt):
        loops.append(asyncio.get_running_loop())
        return '{"facts": [{"text": "Drinks coffee", "from": ["M1"]}]}'

    def blocking_embed(texts):
        return asyncio.run(asyncio.sleep(0, embed(texts)))

    conninfo = db.conninfo(db.role("agent", db.tenant(dimensions=32)))

    async def main():
        async with AsyncMemory(conninfo, tenant="acme", embed=aembed, extract=extract) as memory:
            await memory.add("I drink espresso", wait=False, **CHAT)
        assert loops == [asyncio.get_running_loop()] * 3
        async with AsyncMemory(conninfo, tenant="acme", embed=blocking_embed) as memory:
            assert "Drinks coffee" in contents(await memory.recall("coffee", **ANN))

    asyncio.run(main())
    with pytest.raises(Error, match="Use AsyncMemory"):
        Memory(conninfo, tenant="acme", embed=aembed)


def test_a_local_memory_outlives_its_process_and_recalls_by_meaning(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_MEMORY_PG_CONFIG", str(Server.staged().bindir / "pg_config"))
    monkeypatch.setenv("PYTHONPATH", IMPORT_PATH["PYTHONPATH"])
    # It neither waits for its extractor nor closes its memory.
    script = """if True:
        import sys, time
        from agent_memory import Memory
        answer = '{"facts": [{"text": "Has a peanut allergy", "from": ["M1"]}]}'
        memory = Memory.local(sys.argv[1], extract=lambda prompt: time.sleep(0.5) or answer)
        said = ["Peanuts make my throat swell", "My laptop runs Debian"]
        memory.add(said, subject="ann", session="one", wait=False)"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "memory"], check=True)
    with Memory.local(tmp_path / "memory") as memory:
        assert contents(memory.recall("operating system", k=1, **ANN)) == ["My laptop runs Debian"]
        with Memory.local(tmp_path / "memory", access="self_service") as settings:
            assert settings.erase_subject("ann").memories == 3
