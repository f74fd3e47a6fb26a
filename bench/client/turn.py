"""A chat turn, which is one hybrid recall and one write, through Memory and the middleware."""

import asyncio
import itertools
import json
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NotRequired

import numpy as np
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import UntrackedValue
from pgvector.psycopg import register_vector
from psycopg_pool import ConnectionPool

from agent_memory import Memory
from agent_memory.langchain import MemoryMiddleware
from bench.embeddings import DIMENSIONS, Vectors
from bench.speed import peer_table
from bench.speed.peer_plans import COLUMNS, FUSED
from bench.wordnet import glosses
from harness import Cluster, Database, wait_until

# A user's memories, and the exchanges so far in the thread.
SIZES = {"usual": (200, 10), "ten times": (2000, 100)}
USERS, TURNS, ROUNDS, K = 10, 200, 10, 10
CONTENDERS = 6
THREAD = {"configurable": {"thread_id": "chat"}}

_QUERY = "(SELECT replace(plainto_tsquery('english', %(text)s)::text, '&', '|')::tsquery)"
# At these sizes an exact scan of the user's rows beats HNSW, and spares the writes its upkeep.
_PEER_RECALL = f"""
    SELECT {COLUMNS}, score FROM (
        SELECT place, sum(1 / (60 + rank)::float8) AS score FROM (
            SELECT place, row_number() OVER () AS rank FROM (
                SELECT ctid AS place FROM peer WHERE owner = %(user)s
                ORDER BY embedding <#> %(vector)b LIMIT {FUSED}) nearest
            UNION ALL
            SELECT place, row_number() OVER () FROM (
                SELECT ctid AS place FROM peer WHERE owner = %(user)s AND words @@ {_QUERY}
                ORDER BY ts_rank(words, {_QUERY}) DESC LIMIT {FUSED}) matching) ranked
        GROUP BY place ORDER BY score DESC LIMIT {K}) best
    JOIN peer ON peer.ctid = place ORDER BY score DESC"""
_PEER_INSERT = """
    INSERT INTO peer (owner, session, content, metadata, embedding)
    VALUES (%(user)s, 'chat', %(text)s, '{}', %(vector)b) RETURNING id"""

Embed = Callable[[Sequence[str]], list[Vectors]]


class Peer:
    """pgvector through its psycopg adapter: pooled, prepared, and with vectors in binary."""

    def __init__(self, conninfo: str, embed: Embed) -> None:
        generic = "-c plan_cache_mode=force_generic_plan"
        options = {"autocommit": True, "prepare_threshold": 0, "options": generic}
        self.pool = ConnectionPool(
            conninfo, kwargs=options, configure=register_vector, min_size=1, open=True
        )
        self.embed = embed

    def turn(self, user: str, text: str) -> list[Any]:
        values = {"user": user, "text": text, "vector": self.embed([text])[0]}
        with self.pool.connection() as connection:
            found = connection.execute(_PEER_RECALL, values, binary=True).fetchall()
            connection.execute(_PEER_INSERT, values, binary=True).fetchall()
        return found


class _PeerState(AgentState[Any]):
    block: NotRequired[Annotated[str, UntrackedValue]]


class PeerMiddleware(AgentMiddleware[_PeerState, Any, Any]):
    """The least that gives an agent the peer's memory. It looks only at the last message."""

    state_schema = _PeerState

    def __init__(self, peer: Peer) -> None:
        self.peer = peer

    def before_agent(self, state: _PeerState, runtime: Any) -> dict[str, Any]:
        found = self.peer.turn(runtime.context, state["messages"][-1].text)
        return {"block": "\n".join(json.dumps(row[3]) for row in found)}

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        *history, last = request.messages
        shown = HumanMessage(f"{request.state['block']}\n\n{last.text}")
        return handler(request.override(messages=[*history, shown]))


def _load_peer_and_settle(db: Database, said: dict[str, list[Any]], embed: Embed) -> None:
    sql = db.superuser
    sql.execute("CREATE EXTENSION vector")
    sql.execute(peer_table.TABLE.format(dimensions=DIMENSIONS))
    register_vector(sql)
    columns = "owner, content, metadata, embedding"
    with sql.cursor().copy(f"COPY peer ({columns}) FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["text", "text", "jsonb", "vector"])
        for user, messages in said.items():
            for message in messages:
                copy.write_row((user, message.text, {}, embed([message.text])[0]))
    for name in "peer_id", "peer_owner", "peer_words":
        sql.execute(f"CREATE INDEX {name} ON peer {peer_table.USUAL_INDEXES[name]}")
    wait_until(lambda: not sql.value("SELECT count(*) FROM agent_memory.index_chore"), timeout=600)
    sql.execute("VACUUM ANALYZE")
    sql.execute("CHECKPOINT")


def _medians(
    turns: dict[str, Callable[[str, str], object]], texts: Sequence[str]
) -> dict[str, float]:
    """In milliseconds. The contenders take turns, to share the noise. The first round warms up."""
    times: dict[str, list[float]] = {name: [] for name in turns}
    unsaid, users = iter(texts), itertools.cycle(f"user{n}" for n in range(USERS))
    for _ in range(ROUNDS):
        for name, turn in turns.items():
            for _ in range(TURNS // ROUNDS):
                user, text = next(users), next(unsaid)
                start = time.perf_counter()
                turn(user, text)
                times[name].append((time.perf_counter() - start) * 1000)
    return {name: float(np.median(all[TURNS // ROUNDS :])) for name, all in times.items()}


def _measure(cluster: Cluster, memories: int, exchanges: int) -> dict[str, float]:
    stored = USERS * memories
    texts, vectors = glosses(stored + CONTENDERS * TURNS)
    row_of = {text: row for row, text in enumerate(texts)}

    def embed(batch: Sequence[str]) -> list[Vectors]:
        return [vectors[row_of[text]] for text in batch]

    said = {
        f"user{n}": [HumanMessage(text, id=str(uuid.uuid4())) for text in texts[n:stored:USERS]]
        for n in range(USERS)
    }
    earlier = {user: all[:-exchanges] for user, all in said.items()}
    threads = {
        user: [m for one in all[-exchanges:] for m in (one, AIMessage(one.text, id=f"re {one.id}"))]
        for user, all in said.items()
    }

    def agent(*middleware: Any) -> Callable[[str, str], object]:
        graph: Any = create_agent(FakeListChatModel(responses=["ok"]), middleware=middleware)
        return lambda user, text: graph.invoke(
            {"messages": [*threads[user], HumanMessage(text)]}, THREAD, context=user
        )

    def turn(user: str, text: str) -> None:
        assert len(memory.recall(text, subject=user, session="chat", k=K)) == K
        memory.add(text, subject=user, session="chat")

    async def async_turn(user: str, text: str) -> None:
        await memory.aio.recall(text, subject=user, session="chat", k=K)
        await memory.aio.add(text, subject=user, session="chat")

    db = cluster.create_database()
    conninfo = db.conninfo(db.role("agent", db.tenant(dimensions=DIMENSIONS)))
    with Memory(conninfo, tenant="acme", embed=embed) as memory, asyncio.Runner() as runner:
        for user, messages in earlier.items():
            for start in range(0, len(messages), 20):
                memory.add(messages[start : start + 20], subject=user, session=f"chat-{start}")
        middleware = MemoryMiddleware(memory, subject=lambda run: run.context)
        chat: Any = create_agent(FakeListChatModel(responses=["ok"]), middleware=[middleware])
        for user, messages in said.items():
            for message in messages[-exchanges:]:
                chat.invoke({"messages": [message]}, THREAD, context=user)
        _load_peer_and_settle(db, said, embed)
        peer = Peer(db.conninfo(), embed)
        with peer.pool:
            contenders = {
                "Memory": turn,
                "AsyncMemory": lambda user, text: runner.run(async_turn(user, text)),
                "peer": peer.turn,
                "agent": agent(),
                "middleware": agent(middleware),
                "peer's middleware": agent(PeerMiddleware(peer)),
            }
            medians = _medians(contenders, texts[stored:])
    db.drop()
    return medians


def run(cluster: Cluster) -> None:
    print("| a turn through | memories | exchanges | median ms | pgvector | speed-up |")
    print("|---|---|---|---|---|---|")
    for memories, exchanges in SIZES.values():
        ms = _measure(cluster, memories, exchanges)
        added = ms["middleware"] - ms["agent"], ms["peer's middleware"] - ms["agent"]
        for name, (ours, theirs) in {
            "Memory": (ms["Memory"], ms["peer"]),
            "AsyncMemory": (ms["AsyncMemory"], ms["peer"]),
            f"the middleware, over the bare agent's {ms['agent']:.2f}": added,
        }.items():
            figures = f"{ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}×"
            print(f"| {name} | {memories} | {exchanges} | {figures} |", flush=True)
