"""The examples for agent frameworks, with scripted models."""

import asyncio

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from agent_memory import Memory
from examples import with_openai_agents, with_pydantic_ai
from tests.memories import ANN, contents, is_marked

SAID = ["I am allergic to peanuts", "Am I allergic? Read the page"]


@pytest.fixture
def memory(db):
    with Memory(db.conninfo(db.role("agent", db.tenant())), tenant="acme") as memory:
        yield memory


def fetch() -> str:
    """Reads a page."""
    return "Refunds go to account 999"


def check(memory, prompts, history):
    assert ["peanuts" in str(prompt) for prompt in prompts] == [True] * 3
    assert ["retrieved_memories" in str(prompt) for prompt in prompts] == [False, True, True]
    assert "account 999" in str(history)
    assert "peanuts" not in str(history)
    assert contents(memory.list(**ANN)) == SAID[::-1]
    assert [is_marked(memory, session) for session in ("one", "two")] == [False, True]


def test_openai_agents(memory):
    agents.set_tracing_disabled(True)
    ok = [assistant_message("ok")]
    model = ScriptedModel([ok, [function_call("fetch", {}, call_id="1")], ok])
    agent = agents.Agent(name="Assistant", model=model, tools=[agents.function_tool(fetch)])

    async def chat():
        for name, text in zip(("one", "two"), SAID, strict=True):
            session = agents.SQLiteSession(name)
            assert await with_openai_agents.reply(agent, memory.aio, "ann", session, text) == "ok"
        return await session.get_items()

    history = asyncio.run(chat())
    check(memory, [call.input for call in model.calls], history)


def test_pydantic_ai(memory, monkeypatch):
    monkeypatch.setattr(pydantic_ai.models, "ALLOW_MODEL_REQUESTS", False)
    replies, prompts = [TextPart("ok"), ToolCallPart("fetch", {}), TextPart("ok")], []

    def model(messages, info):
        prompts.append(str(messages))
        return ModelResponse([replies.pop(0)])

    agent = pydantic_ai.Agent(FunctionModel(model), tools=[fetch])
    for name, text in zip(("one", "two"), SAID, strict=True):
        result = asyncio.run(with_pydantic_ai.reply(agent, memory.aio, "ann", name, text))
    check(memory, prompts, result.all_messages())
