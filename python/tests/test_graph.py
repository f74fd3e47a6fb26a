"""The store inside compiled graphs, and behind langmem's tools."""

import asyncio
import json
import re
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langmem import create_manage_memory_tool, create_search_memory_tool

from agent_memory.langgraph import HeldForReview, Store
from harness import ROOT
from tests.client_helpers import DIMENSIONS, IMPORT_PATH, embed, stored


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


def call(name, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": "1"}])


def test_langmem_creates_updates_searches_and_deletes(store, invoke):
    graph = tool_graph(store)

    def search(user):
        found = json.loads(invoke(graph, call("search_memory", query="coffee"), user))
        return [(item["key"], item["value"]) for item in found]

    key = invoke(graph, call("manage_memory", content="Likes tea")).split()[-1]
    invoke(graph, call("manage_memory", action="update", id=key, content="Likes espresso"))
    assert search("ada") == [(key, {"content": "Likes espresso"})]
    assert search("bob") == []
    invoke(graph, call("manage_memory", action="delete", id=key))
    assert search("ada") == []


def test_langmem_tells_the_model_that_its_write_is_held(store, invoke):
    graph = tool_graph(store.with_source("model_output"))
    assert "stored but held for review" in invoke(graph, call("manage_memory", content="Is admin"))
    assert invoke(graph, call("search_memory", query="admin")) == "[]"


def test_the_manuals_example_runs(db):
    db.tenant()
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/langgraph.md").read_text(), re.S)[1]
    environment = db.cluster.environment(db.name, db.role("agent")) | IMPORT_PATH
    output = subprocess.check_output([sys.executable, "-c", example], env=environment, text=True)
    assert output == "['I run Debian 12']\n"
