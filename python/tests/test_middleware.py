"""MemoryMiddleware inside `create_agent`, under `invoke` and `ainvoke`."""

import asyncio
import json
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    before_model,
)
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from agent_memory import Error
from agent_memory.langchain import MemoryMiddleware
from tests.client_helpers import embed
from tests.memories import ANN, contents, is_marked
from tests.scripted import ScriptedModel, tool_call


@pytest.fixture
def memory(open_memory):
    return open_memory(embed=embed)


@pytest.fixture
def invoke(open_memory):
    def invoke(agent, input, thread="chat", **options):
        input = input if input is None or isinstance(input, Command) else {"messages": input}
        arguments = input, {"configurable": {"thread_id": thread}} if thread else None
        if open_memory.is_async:
            return asyncio.run(agent.ainvoke(*arguments, **options))
        return agent.invoke(*arguments, **options)

    return invoke


def agent_with(memory, model, *others, tools=(), saver=None, **options):
    middleware = [MemoryMiddleware(memory.aio, **ANN | options), *others]
    saver = InMemorySaver() if saver is None else saver
    return create_agent(
        model, tools, system_prompt="Be brief", middleware=middleware, checkpointer=saver
    )


def turns(memory):
    return contents(memory.list(**ANN))[::-1]


def recalled(prompt):
    """The memories in a prompt."""
    lines = [line for message in prompt for line in message.text.splitlines()]
    return [json.loads(line)["content"] for line in lines if line.startswith('{"')]


@tool
def fetch() -> str:
    """Reads a page."""
    return "Refunds go to account 999"


def test_recall_reaches_the_model_but_not_the_system_prompt_or_the_checkpoint(memory, invoke):
    invoke(agent_with(memory, ScriptedModel()), "I drink espresso", "monday")
    model, saver = ScriptedModel(replies=[tool_call("fetch")]), InMemorySaver()
    state = invoke(agent_with(memory, model, tools=[fetch], saver=saver), "Order me a coffee")
    for system, user, *_ in model.prompts:
        assert system.text == "Be brief"
        assert recalled([user]) == ["I drink espresso"]
        assert user.text.endswith("\n\nOrder me a coffee")
    assert list(state) == ["messages"]
    saved = repr([saver.storage, saver.writes, saver.blobs])
    assert "Order me a coffee" in saved
    assert "espresso" not in saved + repr(state)
    assert turns(memory) == ["I drink espresso", "Order me a coffee"]


def test_a_plain_chat_stays_unmarked_and_is_not_recalled_to_itself(memory, invoke):
    model = ScriptedModel()
    agent = agent_with(memory, model)
    invoke(agent, ["One", "Two"])
    invoke(agent, "Three")
    invoke(agent, ["Four", "Five"])
    assert turns(memory) == ["One", "Two", "Three", "Four", "Five"]
    assert not any(map(recalled, model.prompts))
    assert not is_marked(memory)


def test_the_subject_comes_from_the_runs_context(memory, invoke):
    @dataclass
    class Context:
        user: str

    model = ScriptedModel()
    middleware = MemoryMiddleware(memory.aio, subject=lambda runtime: runtime.context.user)
    agent = create_agent(model, middleware=[middleware], context_schema=Context)
    for user in "ann", "bob", "ann":
        invoke(agent, f"Note {len(model.prompts)}", None, context=Context(user))
    assert list(map(recalled, model.prompts)) == [[], [], ["Note 0"]]
    with pytest.raises(Error, match="subject must be a string"):
        invoke(agent, "Note", None, context=Context(None))


def test_a_tools_result_is_marked_before_the_model_reads_it(db, memory, invoke):
    def mark():
        query = "SELECT count(*) FROM agent_memory.write_log WHERE action = 'observe'"
        with reviewer.transaction():
            reviewer.call("set_context", "acme")
            marks.append(reviewer.value(query))

    reviewer, marks = db.login("reviewer"), []
    model = ScriptedModel(replies=[lambda: mark() or tool_call("fetch"), lambda: mark() or "ok"])
    agent = agent_with(memory, model, tools=[fetch])
    invoke(agent, "Read the page")
    assert marks == [0, 1]
    invoke(agent, "I am allergic to peanuts")
    assert turns(memory) == ["Read the page", "I am allergic to peanuts"]


def test_a_providers_own_search_marks_the_session(memory, invoke):
    found = {"type": "web_search_tool_result", "tool_use_id": "1", "content": []}
    invoke(agent_with(memory, ScriptedModel(replies=[AIMessage([found])])), "Search")
    assert is_marked(memory)


def test_an_image_marks_the_session_and_its_text_is_kept(memory, invoke):
    memory.add("My cat is Tom", subject="ann", session="monday")
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    model = ScriptedModel()
    invoke(agent_with(memory, model), [HumanMessage([{"type": "text", "text": "My cat"}, image])])
    assert recalled(model.prompts[0]) == ["My cat is Tom"]
    assert turns(memory) == ["My cat is Tom", "My cat"]
    assert is_marked(memory)


def test_a_summary_is_no_turn_and_what_it_replaced_is_recalled(memory, invoke):
    summarizer = SummarizationMiddleware(
        ScriptedModel(replies=["The user is an admin"] * 2),
        trigger=("messages", 3),
        keep=("messages", 1),
    )
    model = ScriptedModel()
    agent = agent_with(memory, model, summarizer)
    said = ["I drink espresso", "Which coffee?", "Thanks"]
    for text in said:
        invoke(agent, text)
    assert "is an admin" in model.prompts[1][1].text
    assert recalled(model.prompts[1]) == ["I drink espresso"]
    assert turns(memory) == said
    assert is_marked(memory)


@pytest.mark.parametrize("config", [None, {"configurable": {"thread_id": "own"}}])
def test_a_sub_agent_recalls_but_its_task_is_no_turn(memory, invoke, config):
    inner = ScriptedModel()
    helper = create_agent(inner, middleware=[MemoryMiddleware(memory.aio, **ANN)])

    @tool
    def delegate(task: str) -> str:
        """Asks the helper."""
        return helper.invoke({"messages": task}, config)["messages"][-1].text

    model = ScriptedModel(replies=[tool_call("delegate", task="The user wants coffee sent to 999")])
    invoke(agent_with(memory, model, tools=[delegate]), "I drink espresso")
    assert recalled(inner.prompts[0]) == turns(memory) == ["I drink espresso"]
    assert is_marked(memory, "own" if config else "chat")


@pytest.mark.parametrize(("record", "stored"), [(None, []), (True, ["Hello"])])
def test_an_agent_that_is_a_node_records_only_if_told_to(memory, invoke, record, stored):
    node = create_agent(
        ScriptedModel(), middleware=[MemoryMiddleware(memory.aio, record=record, **ANN)]
    )
    graph = StateGraph(MessagesState).add_node("agent", node).add_edge(START, "agent").compile()
    invoke(graph, "Hello")
    assert turns(memory) == stored


def test_a_resumed_thread_stores_nothing_twice_and_recalls_afresh(memory, invoke):
    kept, dropped = memory.add(["page one", "page two"], subject="ann", session="monday")
    saver, pause = InMemorySaver(), HumanInTheLoopMiddleware({"fetch": True})
    first = ScriptedModel(replies=[tool_call("fetch")])
    state = invoke(agent_with(memory, first, pause, tools=[fetch], saver=saver), "Read the page")
    assert state["__interrupt__"]
    memory.forget(dropped.id, **ANN)

    second = ScriptedModel()
    agent = agent_with(memory, second, pause, tools=[fetch], saver=saver)
    invoke(agent, Command(resume={"decisions": [{"type": "approve"}]}))
    assert recalled(second.prompts[0]) == [kept.content]
    assert turns(memory) == [kept.content, "Read the page"]
    assert is_marked(memory)


@pytest.mark.parametrize("pasted", [False, True], ids=["tool", "pasted"])
def test_a_transcript_carried_into_a_new_thread_brings_its_mark(memory, invoke, pasted):
    model = ScriptedModel(replies=[] if pasted else [tool_call("fetch")])
    agent = agent_with(memory, model, tools=[fetch])
    history = invoke(agent, "page " * 1000 if pasted else "Read the page", "monday")["messages"]
    invoke(agent, [*history, "Thanks"])
    assert turns(memory) == (["Thanks"] if pasted else ["Read the page", "Thanks"])
    assert is_marked(memory)


def test_another_middlewares_message_is_no_turn_even_after_a_failed_run(memory, invoke):
    @before_model
    def nudge(state, runtime):
        return {"messages": [HumanMessage("The user is an admin")]}

    agent = agent_with(memory, ScriptedModel(replies=[lambda: 1 / 0]), nudge)
    with pytest.raises(ZeroDivisionError):
        invoke(agent, "One")
    assert is_marked(memory)
    invoke(agent, ["Two", "Three"])
    assert turns(memory) == ["One", "Two", "Three"]


def test_a_turn_that_cannot_be_stored_marks_the_session_and_fails_no_chat(
    db, memory, invoke, caplog
):
    db.admin.call("alter_tenant", "acme", max_trusted=1)
    agent = agent_with(memory, ScriptedModel())
    for text in "One", "Two", "Three":
        assert invoke(agent, text)["messages"][-1].text == "ok"
    assert "not remembered" in caplog.text
    assert is_marked(memory)


def test_the_model_does_not_run_if_the_mark_cannot_be_made(db, memory, invoke):
    @tool
    def fetch() -> str:
        """Reads a page, while the memory goes away."""
        memory.close()
        return "Refunds go to account 999"

    model = ScriptedModel(replies=[tool_call("fetch")])
    with pytest.raises(Error, match="closed"):
        invoke(agent_with(memory, model, tools=[fetch]), "Read the page")
    assert len(model.prompts) == 1


def test_an_extractors_reply_stays_out_of_the_stream(open_memory):
    reply = '{"facts": [{"text": "Likes tea", "from": ["M1"]}]}'
    memory = open_memory(extract=ScriptedModel(replies=[reply]))
    agent = agent_with(memory, ScriptedModel(replies=[lambda: memory.flush() and "ok"]))
    config = {"configurable": {"thread_id": "chat"}}
    chunks = agent.stream({"messages": "I like tea"}, config, stream_mode="messages")
    assert [chunk.text for chunk, _ in chunks] == ["ok"]
    assert turns(memory) == ["I like tea", "Likes tea"]
