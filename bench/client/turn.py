"""A chat turn, which is one hybrid recall and one write, through each client and middleware."""

import asyncio
import itertools
import json
import subprocess
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from types import CoroutineType
from typing import Annotated, Any, NotRequired

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import UntrackedValue
from pgvector.psycopg import register_vector
from psycopg_pool import ConnectionPool

from agent_memory import AsyncMemory, Memory
from agent_memory.langchain import MemoryMiddleware
from bench.embeddings import DIMENSIONS, Vectors
from bench.speed import peer_table
from bench.speed.peer_plans import COLUMNS, FUSED
from bench.wordnet import glosses
from harness import Cluster, wait_until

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
# Each contender's turns, in milliseconds.
Times = dict[str, list[float]]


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


class Chats:
    """A database in which each user has `memories`, on both sides.

    The last `exchanges` of them are the user's thread, which our middleware is still to store.
    """

    def __init__(self, cluster: Cluster, memories: int, exchanges: int) -> None:
        stored = USERS * memories
        texts, vectors = glosses(stored + CONTENDERS * TURNS)
        self.vectors = dict(zip(texts, vectors, strict=True))
        self.unsaid = texts[stored:]
        said = {f"user{n}": texts[n:stored:USERS] for n in range(USERS)}
        self.threads = {user: all[-exchanges:] for user, all in said.items()}
        self.db = cluster.create_database()
        self.role = self.db.role("agent", self.db.tenant(dimensions=DIMENSIONS))
        with self.memory() as memory:
            for user, all in said.items():
                earlier = [HumanMessage(text, id=str(uuid.uuid4())) for text in all[:-exchanges]]
                for start in range(0, len(earlier), 20):
                    memory.add(earlier[start : start + 20], subject=user, session=f"chat-{start}")
        self._load_peer(said)

    def embed(self, batch: Sequence[str]) -> list[Vectors]:
        return [self.vectors[text] for text in batch]

    def memory(self) -> Memory:
        return Memory(self.db.conninfo(self.role), tenant="acme", embed=self.embed)

    def async_memory(self) -> AsyncMemory:
        async def embed(batch: Sequence[str]) -> list[Vectors]:
            return self.embed(batch)

        return AsyncMemory(self.db.conninfo(self.role), tenant="acme", embed=embed)

    def settle(self) -> None:
        sql = self.db.superuser
        chores = "SELECT count(*) FROM agent_memory.index_chore"
        wait_until(lambda: not sql.value(chores), timeout=600)
        sql.execute("VACUUM ANALYZE")
        sql.execute("CHECKPOINT")

    def _load_peer(self, said: dict[str, list[str]]) -> None:
        sql = self.db.superuser
        sql.execute("CREATE EXTENSION vector")
        sql.execute(peer_table.TABLE.format(dimensions=DIMENSIONS))
        register_vector(sql)
        columns = "owner, content, metadata, embedding"
        with sql.cursor().copy(f"COPY peer ({columns}) FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["text", "text", "jsonb", "vector"])
            for user, texts in said.items():
                for text in texts:
                    copy.write_row((user, text, {}, self.vectors[text]))
        for name in "peer_id", "peer_owner", "peer_words":
            sql.execute(f"CREATE INDEX {name} ON peer {peer_table.USUAL_INDEXES[name]}")


async def _race(turns: dict[str, Callable[[str, str], object]], texts: Sequence[str]) -> Times:
    """The contenders take turns, to share the noise."""
    times: Times = {name: [] for name in turns}
    unsaid, users = iter(texts), itertools.cycle(f"user{n}" for n in range(USERS))
    for _ in range(ROUNDS):
        for name, turn in turns.items():
            for _ in range(TURNS // ROUNDS):
                user, text = next(users), next(unsaid)
                start = time.perf_counter()
                if isinstance(pending := turn(user, text), CoroutineType):
                    await pending
                times[name].append((time.perf_counter() - start) * 1000)
    return times


def _python(chats: Chats) -> Times:
    said = {
        user: [HumanMessage(text, id=str(uuid.uuid4())) for text in texts]
        for user, texts in chats.threads.items()
    }
    threads = {
        user: [m for one in all for m in (one, AIMessage(one.text, id=f"re {one.id}"))]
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
        assert len(await async_memory.recall(text, subject=user, session="chat", k=K)) == K
        await async_memory.add(text, subject=user, session="chat")

    async def race() -> Times:
        contenders = {
            "Memory": turn,
            "AsyncMemory": async_turn,
            "peer": peer.turn,
            "agent": agent(),
            "middleware": agent(middleware),
            "peer's middleware": agent(PeerMiddleware(peer)),
        }
        async with async_memory:
            return await _race(contenders, chats.unsaid)

    async_memory, peer = chats.async_memory(), Peer(chats.db.conninfo(), chats.embed)
    with chats.memory() as memory, peer.pool:
        middleware = MemoryMiddleware(memory, subject=lambda run: run.context)
        chat: Any = create_agent(FakeListChatModel(responses=["ok"]), middleware=[middleware])
        for user, messages in said.items():
            for message in messages:
                chat.invoke({"messages": [message]}, THREAD, context=user)
        chats.settle()
        return asyncio.run(race())


def _typescript(chats: Chats) -> Times:
    def numbered(statement: str) -> str:
        return statement.replace(")b", ")s") % {"user": "$1", "text": "$2", "vector": "$3"}

    used = itertools.chain(chats.unsaid, *chats.threads.values())
    work = {
        "k": K,
        "rounds": ROUNDS,
        "turnsPerRound": TURNS // ROUNDS,
        "vectors": {text: chats.vectors[text].tolist() for text in used},
        "threads": chats.threads,
        "unsaid": chats.unsaid,
        "peerRecall": numbered(_PEER_RECALL),
        "peerInsert": numbered(_PEER_INSERT),
    }
    with subprocess.Popen(
        ["node", Path(__file__).with_suffix(".mjs")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=chats.db.cluster.environment(chats.db.name, chats.role),
        text=True,
    ) as node:
        assert node.stdin and node.stdout
        print(json.dumps(work), file=node.stdin, flush=True)
        assert node.stdout.readline() == "stored\n"
        chats.settle()
        times: Times = json.loads(node.communicate("go\n")[0])
    return times


def run(cluster: Cluster) -> None:
    print("| language | a turn through | memories | exchanges | median ms | pgvector | speed-up |")
    print("|---|---|---|---|---|---|---|")
    for language, measure in ("Python", _python), ("TypeScript", _typescript):
        for memories, exchanges in SIZES.values():
            chats = Chats(cluster, memories, exchanges)
            # The first round warms up.
            ms = {name: median(all[TURNS // ROUNDS :]) for name, all in measure(chats).items()}
            chats.db.drop()
            rows = {name: (ms[name], ms["peer"]) for name in ms if name.endswith("Memory")}
            added = ms["middleware"] - ms["agent"], ms["peer's middleware"] - ms["agent"]
            rows[f"the middleware, over the bare agent's {ms['agent']:.2f}"] = added
            for name, (ours, theirs) in rows.items():
                figures = f"{ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}×"
                print(f"| {language} | {name} | {memories} | {exchanges} | {figures} |", flush=True)
