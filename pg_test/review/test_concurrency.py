"""Rule 7 under load: writers derive from anything while reviewers change the marks."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from psycopg import errors

from harness import soak

WRONG = """
    WITH RECURSIVE tainted (id) AS (
        SELECT id FROM agent_memory.quarantine_mark
        UNION
        SELECT child FROM tainted JOIN agent_memory.lineage_edge ON parent = id)
    SELECT id FROM agent_memory.memory_row WHERE blocked <> (id IN (SELECT id FROM tainted))"""


@pytest.mark.soak
@pytest.mark.parametrize("level", ["read committed", "repeatable read"])
def test_blocked_always_means_a_quarantined_ancestor(team, level):
    known = [team.write(f"root {n}").id for n in range(5)]
    rounds = soak(250, 5000)

    def write(connection, dice):
        parents = dice.sample(known[-12:], dice.randint(0, 2))
        key = dice.choice([None, None, None, "a"])
        who = {"tenant": "acme", "subject": "ann", "derived_from": parents, "key": key}
        known.append(connection.call_one("remember", str(dice.random()), "user_message", **who).id)
        connection.call("remember", "root 0", "user_message", tenant="acme", subject="ann")

    def review(connection, dice):
        call = dice.choice(["quarantine", "restore", "restore", "erase"])
        connection.call(
            call, dice.sample(known[-20:], 1 if call != "restore" else 5), tenant="acme"
        )

    def repeat(seed, action, connection):
        dice = random.Random(seed)
        connection.execute(f"SET default_transaction_isolation = '{level}'")
        connection.execute("SET statement_timeout = '20s'")
        for _ in range(rounds):
            with suppress(errors.SerializationFailure, errors.DeadlockDetected):
                action(connection, dice)

    team.db.superuser.execute(f"ALTER DATABASE {team.db.name} SET deadlock_timeout = '20ms'")
    actors = [(write, "agent")] * 3 + [(review, "reviewer")] * 2
    with ThreadPoolExecutor(len(actors)) as pool:
        running = [
            pool.submit(repeat, seed, action, team.db.login(access))
            for seed, (action, access) in enumerate(actors)
        ]
        while not all(actor.done() for actor in running):
            assert team.db.superuser.column(WRONG) == []
        for actor in running:
            actor.result()
    assert team.db.superuser.column(WRONG) == []
    assert {"blocked", "trusted"} <= set(team.states().values())
    assert team.index_faults() == []
