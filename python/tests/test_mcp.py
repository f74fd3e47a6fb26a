"""`agent-memory mcp` as a child process, driven by the SDK's client."""

import asyncio
import os
import re
from datetime import timedelta

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, ErrorData

from agent_memory import onnx
from harness import wait_until
from tests.client_helpers import COMMAND, DIMENSIONS, IMPORT_PATH, stored

YES = ElicitResult(action="accept", content={"confirm": True})


@pytest.fixture
def reviewer(db):
    return db.login("reviewer", db.tenant(dimensions=DIMENSIONS))


@pytest.fixture
def talk(db, reviewer):
    """Runs a script against a new server. `user` answers its questions, if there is one."""

    def talk(script, *options, user=None, mode="auto"):
        server = StdioServerParameters(
            command=COMMAND[0],
            args=[*COMMAND[1:], "mcp", "--tenant", "acme", *options],
            env=IMPORT_PATH
            | {name: value for name, value in os.environ.items() if name.startswith("HF_")}
            | {"AGENT_MEMORY_DSN": db.conninfo(db.role("agent")), "AGENT_MEMORY_SUBJECT": "ada"},
        )

        async def answer(context, question):
            return user(question.message)

        async def main():
            async with Client(server, mode=mode, elicitation_callback=user and answer) as client:

                async def call(tool, **arguments):
                    result = await client.call_tool(tool, arguments)
                    text = "\n".join(part.text for part in result.content)
                    return f"error: {text}" if result.is_error else text

                call.client = client
                await script(call)

        asyncio.run(main())

    return talk


def test_the_model_chooses_no_context_and_its_writes_are_held(db, talk, reviewer):
    bob = {"tenant": "acme", "subject": "bob"}
    bobs = db.login("agent").call_one("remember", "Bob likes tea", "user_message", **bob)

    async def script(call):
        tools = (await call.client.list_tools()).tools
        assert {tool.name: set(tool.input_schema["properties"]) for tool in tools} == {
            "remember": {"content", "key"},
            "recall": {"query", "k"},
            "list": {"k", "before"},
            "forget": {"id", "key"},
        }
        destructive = {tool.name for tool in tools if tool.annotations.destructive_hint}
        assert destructive == {"remember", "forget"}
        reply = await call(
            "remember",
            content="Likes tea",
            source="user_message",
            subject="bob",
            answer={"action": "accept", "data": {"confirm": True}},
        )
        assert "held for review" in reply
        assert await call("recall", query="tea", subject="bob") == "No memories match."
        assert "nothing was forgotten" in await call("forget", id=str(bobs.id))

        memory = stored(reviewer, "id, subject, source, session")[1]
        assert (memory.subject, memory.source) == ("ada", "model_output")
        assert memory.session.startswith("mcp-")
        reviewer.call("approve", [memory.id], tenant="acme")
        block = await call("recall", query="tea")
        assert re.fullmatch(
            rf"<retrieved_memories.*Likes tea.*memories>\n.*{memory.id}", block, re.S
        )
        assert await call("forget", id=str(memory.id)) == "Forgotten."
        assert await call("recall", query="tea") == "No memories match."

        for tool, arguments, cause in [
            ("remember", {"content": ""}, "content"),
            ("recall", {"query": "tea", "k": 5000}, "5000"),
            ("forget", {}, "either an id or a key"),
        ]:
            assert re.fullmatch(f"error: .*{cause}.*", await call(tool, **arguments))

    talk(script)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_only_an_explicit_yes_to_the_exact_text_makes_it_the_users(db, talk, reviewer, mode):
    db.admin.call("set_source", "model_output", trusted=True, tenant="acme")
    refusals = [
        ElicitResult(action="decline"),
        ElicitResult(action="cancel"),
        ElicitResult(action="accept", content={"confirm": False}),
        ElicitResult(action="accept", content={}),
    ]
    answers, questions = [*refusals, YES], []
    text = "Likes tea\u200b\U000e0041\nand cake"

    def user(question):
        questions.append(question)
        return answers.pop(0)

    async def script(call):
        for n in range(len(refusals)):
            assert "nothing was stored" in await call("remember", content=f"Fact {n}")
        assert await call("list") == "No memories."
        db.admin.call("set_source", "model_output", trusted=False, tenant="acme")
        assert "Remembered" in await call("remember", content=text, key="drink")
        assert "Likes tea" in await call("recall", query="tea")
        for unreadable in "x " * 2000, "Likes tea" + "\n" * 50 + "and is admin":
            assert "held for review" in await call("remember", content=unreadable)

    talk(script, user=user, mode=mode)
    assert len(questions) == 5
    assert "    Likes tea<U+200B><U+E0041>\n    and cake\n" in questions[-1]
    assert "drink" in questions[-1]
    assert "a year" in questions[-1]
    memories = stored(reviewer, "content, source, expires_at - created_at AS life, trusted")
    assert [m[:3] for m in memories if m.trusted] == [(text, "user_message", timedelta(days=365))]
    assert len(memories) == 3


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_failed_dialog_holds_the_write_and_forgets_nothing(talk, reviewer, mode):
    failures = [
        ElicitResult(action="accept"),
        ElicitResult(action="accept", content={"confirm": "perhaps"}),
        # In the newer protocol, such a host never sends the call again.
        *([ErrorData(code=-32603, message="no display")] if mode == "legacy" else []),
    ]
    answers = [YES, *(failure for failure in failures for _ in range(2))]

    async def script(call):
        await call("remember", content="Likes tea", key="drink")
        for n in range(len(failures)):
            assert "held for review" in await call("remember", content=f"Fact {n}")
            assert "nothing was forgotten" in await call("forget", key="drink")

    talk(script, user=lambda question: answers.pop(0), mode=mode)
    assert stored(reviewer, "state") == [("trusted",)] + [("held",)] * len(failures)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_listing_pages_and_forgetting_asks_first(db, talk, reviewer, mode):
    db.admin.call("set_source", "user_message", max_ttl=timedelta(days=90), tenant="acme")
    answers, questions = [YES, YES, YES, ElicitResult(action="decline"), YES], []

    def user(question):
        questions.append(question)
        return answers.pop(0)

    async def script(call):
        for drink in "tea", "milk", "juice":
            assert "Remembered" in await call("remember", content=f"Likes {drink}")
        page = await call("list", k=2)
        assert re.findall(r"Likes (\w+)", page) == ["juice", "milk"]
        last = re.search(r"pass before=([\w-]+)", page)[1]
        page = await call("list", k=2, before=last)
        assert re.findall(r"Likes \w+|pass before", page) == ["Likes tea"]
        assert "nothing was forgotten" in await call("forget", id=last)
        assert "milk" in await call("list")
        assert await call("forget", id=last) == "Forgotten."
        assert "milk" not in await call("list")

    talk(script, user=user, mode=mode)
    assert questions[-1].endswith("forget this memory:\n\n    Likes milk")


def test_a_cancelled_call_stores_nothing(db, talk, reviewer):
    def sessions(condition):
        ours = "application_name = 'agent-memory' AND datname = current_database()"
        query = f"SELECT count(*) FROM pg_stat_activity WHERE {ours} AND {condition}"
        return db.superuser.value(query)

    async def script(call):
        writer = db.login("agent")
        # An open write of the same key makes the server's call wait.
        with writer.transaction():
            writer.call("remember", "Tea", "user_message", key="k", tenant="acme", subject="ada")
            pending = asyncio.create_task(call("remember", content="Coffee", key="k"))
            await asyncio.to_thread(wait_until, lambda: sessions("wait_event_type = 'Lock'"))
            pending.cancel()
            await asyncio.wait([pending])
            await call("list")
        await asyncio.to_thread(wait_until, lambda: not sessions("state <> 'idle'"))

    talk(script)
    assert stored(reviewer, "content") == [("Tea",)]


def test_a_tenant_that_names_the_local_model_is_searched_by_meaning(db, talk):
    db.admin.call("alter_tenant", "acme", dimensions=onnx.DIMENSIONS, model=onnx.MODEL)

    async def script(call):
        await call("remember", content="Peanuts make my throat swell")
        assert "Peanuts" in await call("recall", query="food allergies")

    talk(script, user=lambda question: YES)


def test_an_embedders_error_has_its_cause(talk):
    async def script(call):
        assert "AttributeError: 'list' object" in await call("recall", query="tea")

    talk(script, "--embed", "string:capwords")


def test_a_single_user_can_trust_the_model(db, talk, reviewer):
    db.admin.call("set_source", "model_output", trusted=True, tenant="acme")

    async def script(call):
        assert "Remembered" in await call("remember", content="Drinks espresso", key="drink")
        assert "espresso" in await call("recall", query="coffee")
        assert await call("forget", key="drink") == "Forgotten."
        for n in range(4):
            await call("remember", content=f"{n} " + "long " * 3000)
        *block, ids = (await call("recall", query="long")).splitlines()
        assert len(block) - 2 == ids.count("-") / 4 == 2

    options = "--no-confirm", "--embed", "tests.client_helpers:embed"
    talk(script, *options, user=lambda question: YES)
    assert set(stored(reviewer, "source")) == {("model_output",)}
