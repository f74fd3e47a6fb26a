"""Agents, reviewers and upkeep all at once, on a few memories. The rules must hold afterwards."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import soak
from model.memory import DENIED, UNKNOWN, WRONG_STATE
from rules.callers import Tenant, ids


def act_as_agent(agent, chance, recent):
    key = chance.choice([None, "key 1", "key 2"])
    if chance.random() < 0.1:
        agent.forget(**{"key": key} if key else {"id": chance.choice(recent)})
    elif chance.random() < 0.3:
        found = agent.recall("note", embedding=[1, 1, 1], k=1000)
        keys = [memory.key for memory in found if memory.key]
        assert len(set(ids(found))) == len(found) and len(set(keys)) == len(keys)
    elif chance.random() < 0.3:
        chat = agent.at(session="chat")
        turns = chat.say(*(f"note {chance.random()}" for _ in range(2)))
        recent += ids(turns)
        for key in "key 1", "key 2":
            recent.append(chat.extract(f"note {chance.randrange(20)}", *turns, key=key).id)
    else:
        memory = agent.remember(
            f"note {chance.randrange(20)}",
            chance.choice(["user_message"] * 3 + ["web_page"]),
            key=key,
            embedding=[1, chance.randrange(9), 0],
            derived_from=chance.choices(recent[-8:], k=chance.choice([0, 0, 1, 2])),
        )
        recent.append(memory.id)


def act_as_reviewer(reviewer, chance, recent):
    call = chance.choice(["approve", "share", "quarantine", "restore", "restore", "erase"])
    reviewer.call(call, chance.choices(recent[-12:], k=2))


def act_as_user(user, chance, recent):
    call = chance.choice(["approve", "restore", "restore", "erase"])
    user.call(call, [chance.choice(recent[-12:])])


def act_as_admin(admin, chance, recent):
    admin.call(*chance.choice([["reap"], ["rebuild_index", "acme"]]))
    assert admin.call("verify_index", "acme") == []
    time.sleep(0.05)


@pytest.mark.soak
@pytest.mark.parametrize("reviewers", [0, 2])
def test_the_rules_hold_after_a_free_for_all(db, reviewers):
    # No call may deadlock.
    expected = [DENIED, UNKNOWN, WRONG_STATE] if reviewers else []
    db.superuser.execute(f"ALTER DATABASE {db.name} SET deadlock_timeout = '20ms'")
    tenant = Tenant(db, dimensions=3)
    recent = tenant.agent.fill(1)
    actors = [(act_as_agent, tenant.login("agent", subject="alice")) for _ in range(3)]
    actors += [(act_as_reviewer, tenant.login("reviewer")) for _ in range(reviewers)]
    actors += [(act_as_user, tenant.user)] if reviewers else []
    actors += [(act_as_admin, db.admin)]
    end = time.monotonic() + soak(2, 60)

    def run(seed):
        (act, caller), chance, outcomes = actors[seed], random.Random(seed), Counter()
        while time.monotonic() < end:
            try:
                act(caller, chance, recent)
                outcomes[act.__name__, "done"] += 1
            except psycopg.Error as error:
                assert error.sqlstate in expected, error
                outcomes[act.__name__, error.sqlstate] += 1
        return outcomes

    with ThreadPoolExecutor(len(actors)) as pool:
        print(sum(pool.map(run, range(len(actors))), Counter()))

    memories = tenant.audit("SELECT * FROM agent_memory.memories ORDER BY id")
    blocked = {memory.id for memory in memories if memory.state in ("quarantined", "blocked")}
    below_a_mark = db.superuser.column(
        """
        WITH RECURSIVE below AS (
            SELECT id FROM agent_memory.quarantine_mark
            UNION SELECT child FROM below JOIN agent_memory.lineage_edge ON parent = id)
        SELECT id FROM below
        """
    )
    assert blocked == set(below_a_mark) & set(ids(memories)), "rule 7"

    # A fact that was written after a version said later comes before that version.
    places = dict(db.superuser.rows("SELECT id, placed_before FROM agent_memory.memory_row"))
    versions = [m for m in memories if m.key and m.id not in blocked]
    versions.sort(key=lambda m: (places[m.id] or m.id, places[m.id] is None, m.id))
    hidden_up_to = {}
    for memory in reversed(versions):
        if hidden_up_to.get(memory.key, -1) >= memory.trusted:
            assert memory.state in ("superseded", "forgotten"), "rule 6"
        hidden_up_to[memory.key] = max(hidden_up_to.get(memory.key, -1), memory.trusted)

    assert db.admin.call("verify_index", "acme") == []
    current = [memory.id for memory in memories if memory.state == "trusted"]
    found = set(ids(tenant.agent.recall("note", k=1000)))
    assert found <= set(current) and len(found) == min(1000, len(current)), "rule 8"
