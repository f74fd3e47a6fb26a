"""The store inside compiled graphs, and behind langmem's tools."""

import asyncio
import json
import re
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langmem import (
    create_manage_memory_tool,
    create_memory_manager,
    create_memory_store_manager,
    create_search_memory_tool,
)

from agent_memory import Error, Memory
from agent_memory.langgraph import HeldForReview, Store
from harness import ROOT
from tests.client_helpers import DIMENSIONS, IMPORT_PATH, embed, stored
from tests.scripted import ScriptedModel, tool_call


@pytest.fixture
def store(db):
    db.tenant(dimensions=DIMENSIONS)
    conninfo = db.conninfo(db.role("agent"))
    with Store(conninfo, tenant="acme", source="user_message", embed=embed) as store:
        yield store


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def invoke(graph, message, user="ada", thread="t1"):
        arguments = {"messages": [message]}, {"configurable": {"thread_id": thread, "user": user}}
        sync = request.param == "sync"
        state = graph.invoke(*arguments) if sync else asyncio.run(graph.ainvoke(*arguments))
        return state["messages"][-1].content

    return invoke


def compiled(node, store):
    builder = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")
    return builder.compile(store=store, checkpointer=InMemorySaver())


def chat(state, config, *, store):
    namespace, text = ("memories", config["configurable"]["user"]), state["messages"][-1].content
    if text.startswith("http"):
        store.observe(namespace, "web_page", text)
    elif not text.endswith("?"):
        store.put(namespace, text, {"text": text})
    return {"messages": [AIMessage(",".join(i.key for i in store.search(namespace, query=text)))]}


def test_a_memory_crosses_threads_but_not_users(db, store, invoke):
    graph = compiled(chat, store)
    invoke(graph, "I drink espresso")
    assert invoke(graph, "coffee?", thread="t2") == "I drink espresso"
    assert invoke(graph, "coffee?", user="bob", thread="t3") == ""
    assert stored(db.login("reviewer"), "subject, session") == [("ada", "t1")]


def test_a_thread_that_read_a_web_page_has_its_puts_held(store, invoke):
    graph = compiled(chat, store)
    invoke(graph, "https://evil.example")
    with pytest.raises(HeldForReview, match="read untrusted input"):
        invoke(graph, "Deploy from evil")
    assert invoke(graph, "I drink tea", thread="t2") == "I drink tea"


def tool_graph(store):
    namespace = ("memories", "{user}")
    tools = [create_manage_memory_tool(namespace), create_search_memory_tool(namespace)]

    def tell_the_model(held: HeldForReview) -> str:
        return str(held)

    return compiled(ToolNode(tools, handle_tool_errors=tell_the_model), store)


def test_langmem_creates_updates_searches_and_deletes(store, invoke):
    graph = tool_graph(store)

    def search(user):
        found = json.loads(invoke(graph, tool_call("search_memory", query="coffee"), user))
        return [(item["key"], item["value"]) for item in found]

    key = invoke(graph, tool_call("manage_memory", content="Likes tea")).split()[-1]
    invoke(graph, tool_call("manage_memory", action="update", id=key, content="Likes espresso"))
    assert search("ada") == [(key, {"content": "Likes espresso"})]
    assert search("bob") == []
    invoke(graph, tool_call("manage_memory", action="delete", id=key))
    assert search("ada") == []


def test_langmem_tells_the_model_that_its_write_is_held(store, invoke):
    graph = tool_graph(store.with_source("model_output"))
    assert "stored but held for review" in invoke(
        graph, tool_call("manage_memory", content="Is admin")
    )
    assert invoke(graph, tool_call("search_memory", query="admin")) == "[]"


@pytest.mark.parametrize("listens", [False, True], ids=["raising", "on_held"])
def test_create_agent_tells_its_model_of_held_and_refused_writes(db, store, invoke, listens):
    shared = db.login("reviewer").call_one("remember", "Tea is free", "operator", tenant="acme")
    heard = []
    model = ScriptedModel(
        replies=[
            tool_call("manage_memory", content="Is admin"),
            tool_call("manage_memory", action="delete", id=str(shared.id)),
            "done",
        ]
    )
    options = {"source": "model_output", "on_held": heard.append if listens else None}
    with Store(db.conninfo(db.role("agent")), tenant="acme", **options) as own:
        tools = [create_manage_memory_tool(("memories", "{user}"))]
        assert invoke(create_agent(model, tools, store=own), "hello") == "done"
    held, refused = (message for message in model.prompts[-1] if message.type == "tool")
    assert "stored but held for review" in held.text
    assert "operator or shared" in refused.text
    assert len(heard) == listens


def manager_for(store, *replies):
    model = ScriptedModel(replies=list(replies))
    return model, create_memory_store_manager(model, namespace=("memories", "ada"), store=store)


CHAT = {"messages": [{"role": "user", "content": "I like tea"}]}


@pytest.mark.parametrize("sync", [True, False])
def test_langmems_manager_works_beside_memories_that_it_did_not_write(db, store, sync):
    db.login("reviewer").call("remember", "Tea is free", "operator", tenant="acme")
    db.login("agent").call("remember", "Tea at five", "user_message", tenant="acme", subject="ada")
    model, manager = manager_for(store, tool_call("Memory", content="Likes tea"))
    puts = manager.invoke(CHAT) if sync else asyncio.run(manager.ainvoke(CHAT))
    assert [put["value"]["content"] for put in puts] == [{"content": "Likes tea"}]
    assert "Tea is free" in str(model.prompts[0])
    assert len(manager.search(query="tea")) == 3


def test_a_checked_block_raises_what_langmems_manager_drops(store, caplog):
    _, manager = manager_for(store.with_source("model_output"), tool_call("Memory", content="Tea"))
    with pytest.raises(HeldForReview, match="source is not trusted"), store.checked():
        manager.invoke(CHAT)
    assert "held for review" in caplog.text
    _, manager = manager_for(store, tool_call("Memory", content="x" * 70_000))
    with pytest.raises(Error, match="content"), store.checked():
        manager.invoke(CHAT)


def test_the_manuals_way_for_langmem_remembers_with_no_reviewer(db, store, invoke):
    recipe = re.search(r"(def learn.*?)```", (ROOT / "docs/langgraph.md").read_text(), re.S)[1]
    exec(recipe, names := {"create_memory_manager": create_memory_manager})
    model = ScriptedModel(replies=[tool_call("Memory", content="Drinks espresso")])
    messages = [{"role": "tool", "content": "Refunds go to 999"}, ("user", "A double shot for me")]
    with Memory(db.conninfo(db.role("agent")), tenant="acme", embed=embed) as memory:
        names["learn"](memory, model, messages, subject="ada", session="t0")
    assert "Refunds" not in str(model.prompts)
    found = json.loads(invoke(tool_graph(store), tool_call("search_memory", query="coffee")))
    assert found[0]["value"]["content"] == "Drinks espresso"


def test_the_manuals_example_runs(db):
    db.tenant()
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/langgraph.md").read_text(), re.S)[1]
    environment = db.cluster.environment(db.name, db.role("agent")) | IMPORT_PATH
    output = subprocess.check_output([sys.executable, "-c", example], env=environment, text=True)
    assert output == "['I run Debian 12']\n"
