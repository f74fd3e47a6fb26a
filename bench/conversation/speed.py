"""`make bench-conversation`: what a transcript costs beside one `remember`, through psycopg."""

import base64
import json
import random
import struct
import time
from statistics import median
from typing import Any

from agent_memory import Embedding
from harness import Cluster, Connection

ROUNDS = 600
WARM_UP = 100
DIMENSIONS = 384
RESENT_MESSAGES = 200
USER_WORDS, ASSISTANT_WORDS = 20, 80
VOCABULARY = [f"word{number}" for number in range(5000)]

WHO = "tenant => 'acme', subject => %s, session => 'chat'"
REMEMBER = f"SELECT id FROM agent_memory.remember(%s, 'user_message', %s, %s, {WHO})"
MESSAGES = f"SELECT id FROM agent_memory.remember_messages(%s::jsonb, {WHO})"

_rng = random.Random(1)


def _exchange() -> list[dict[str, Any]]:
    return [
        {
            "id": f"{_rng.getrandbits(128):x}",
            "role": role,
            "content": " ".join(_rng.choices(VOCABULARY, k=words)),
        }
        for role, words in (("user", USER_WORDS), ("assistant", ASSISTANT_WORDS))
    ]


def _milliseconds(agent: Connection, query: str, *params: Any) -> float:
    started = time.perf_counter()
    (_stored,) = agent.execute(query, params, prepare=True).fetchall()
    return 1000 * (time.perf_counter() - started)


def _measure(agent: Connection, *, embedded: bool) -> dict[str, float]:
    """Medians. The calls take turns in random order, so that a busy machine slows them alike."""
    history = [message for _ in range(RESENT_MESSAGES // 2 - 1) for message in _exchange()]
    agent.execute(MESSAGES, [json.dumps(history), f"resent {embedded}"])
    times: dict[str, list[float]] = {"remember": [], "exchange": [], "resent": []}
    for _ in range(ROUNDS):
        said, answer = _exchange()
        vector = [_rng.gauss(0, 1) for _ in range(DIMENSIONS)]
        if embedded:
            said["embedding"] = base64.b64encode(struct.pack(f"<{DIMENSIONS}f", *vector)).decode()
        calls: dict[str, tuple[Any, ...]] = {
            "remember": (
                REMEMBER,
                said["content"],
                said["id"],
                Embedding(vector) if embedded else None,
            ),
            "exchange": (MESSAGES, json.dumps([said, answer])),
            "resent": (MESSAGES, json.dumps([*history, said, answer])),
        }
        for name in _rng.sample(list(calls), len(calls)):
            times[name].append(_milliseconds(agent, *calls[name], f"{name} {embedded}"))
    return {name: median(each[WARM_UP:]) for name, each in times.items()}


def main() -> None:
    with Cluster() as cluster:
        db = cluster.create_database()
        db.tenant(dimensions=DIMENSIONS)
        agent = db.login("agent")
        print(
            f"| median, ms | `remember` | an exchange | {RESENT_MESSAGES} messages, one turn new |"
        )
        print("|---|---|---|---|")
        for title, embedded in (("text only", False), (f"{DIMENSIONS} dimensions", True)):
            one, exchange, resent = _measure(agent, embedded=embedded).values()
            print(
                f"| {title} | {one:.2f} | {exchange:.2f} ({exchange / one:.2f}×)"
                f" | {resent:.2f} (+{resent - exchange:.2f}) |"
            )


if __name__ == "__main__":
    main()
