"""Nothing that an agent holds open keeps poison readable, or stops the reaper."""

import threading
import time
import uuid

import psycopg
import pytest
from psycopg.types.json import Jsonb

from harness import raises, wait_until
from review.team import Team

HOLDS = {
    "forget": lambda team, poison: team.agent.call(
        "forget", poison.id, tenant="acme", subject="ann"
    ),
    "repeat": lambda team, poison: team.write("poison", key="k", ttl="99 days"),
    "replace": lambda team, poison: team.write("other", key="k"),
    "held write": lambda team, poison: team.write("other", "web_page", key="k"),
}


@pytest.mark.parametrize(
    ("hold", "call"), [*((hold, "quarantine") for hold in HOLDS), ("forget", "erase")]
)
def test_an_agent_that_sits_on_poison_loses_its_session(db, team, hold, call):
    poison = team.write("poison", key="k")
    bystander = Team(db, create=False)
    bystander.agent.execute("BEGIN")
    bystander.derive("child", poison)
    team.agent.execute("BEGIN; SAVEPOINT inner_one")
    HOLDS[hold](team, poison)
    team.review(call, [poison.id])
    with pytest.raises(psycopg.OperationalError):
        team.agent.execute("COMMIT")
    bystander.agent.execute("COMMIT")
    assert bystander.visible() == set()


def test_a_reviewer_is_waited_for_and_a_shorter_lock_timeout_applies(db, team):
    poison, colleague = team.write("poison"), Team(db, create=False)
    colleague.reviewer.execute("BEGIN")
    colleague.review("approve", [poison.id])
    for timeout in "100ms", "2500ms":
        team.reviewer.execute(f"SET lock_timeout = '{timeout}'")
        with raises("55P03", hint=None):
            team.review("quarantine", [poison.id])
    colleague.reviewer.execute("COMMIT")


def test_citing_an_unknown_id_holds_up_nobody(team):
    poison = team.write("poison", subject="bob")
    team.sandbox.execute("BEGIN")
    where = {"tenant": "acme", "subject": "ann"}
    team.sandbox.call("remember", "text", "web_page", derived_from=[uuid.uuid4()], **where)
    team.reviewer.execute("SET lock_timeout = '1ms'")
    assert len(team.review("quarantine", [poison.id])) == 1
    team.sandbox.execute("COMMIT")


def test_a_resent_transcript_holds_up_no_erasure(db, team):
    transcript = Jsonb([{"role": "user", "content": "hello"}])
    where = {"tenant": "acme", "subject": "ann", "session": "chat"}
    team.agent.call("remember_messages", transcript, **where)
    # Long enough ago for its hash to be renewed.
    db.superuser.execute("UPDATE agent_memory.known_message SET expires_at = now() + '9 days'")
    team.agent.execute("BEGIN")
    team.agent.call("remember_messages", transcript, **where)
    team.reviewer.execute("SET lock_timeout = '1s'")
    assert team.review("erase_subject", "ann")[0].memories == 1
    team.agent.execute("COMMIT")
    assert db.superuser.value("SELECT count(*) FROM agent_memory.known_message") == 0


@pytest.mark.parametrize("key", [None, "k"])
def test_overlapping_transactions_do_not_starve_a_quarantine(db, team, key):
    poison, done = team.write("poison"), threading.Event()
    writers = [Team(db, create=False) for _ in range(3)]
    roles = [writer.agent for writer in writers]

    def keep_writing(writer):
        while not done.is_set():
            with writer.agent.transaction():
                writer.derive(str(uuid.uuid4()), poison, key=key)
                time.sleep(0.05)

    threads = [threading.Thread(target=keep_writing, args=[writer]) for writer in writers]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: len(team.states()) > 5)
        team.reviewer.execute("SET statement_timeout = '20s'")
        team.review("quarantine", [poison.id])
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert team.visible() == set() and not any(role.closed for role in roles)


def test_an_open_forget_does_not_stop_the_reaper(db, team):
    old = team.write("old", key="k")
    later, other = team.write("later", key="k"), team.write("other", subject="bob")
    team.expire(later, other)
    team.agent.execute("BEGIN")
    team.agent.call("forget", old.id, tenant="acme", subject="ann")
    db.admin.execute("SET lock_timeout = '1s'")
    assert db.admin.call("reap") == [(1,)]
    team.agent.execute("ROLLBACK")
    assert db.admin.call("reap") == [(1,)] and team.visible() == set()


def test_only_a_transaction_that_holds_no_earlier_memory_can_be_prepared(team):
    parent = team.write("parent")
    team.agent.execute("BEGIN")
    team.derive("child", parent)
    with raises("0A000", "prepare"):
        team.agent.execute("PREPARE TRANSACTION 'held open'")
    team.agent.execute("BEGIN")
    team.write("new", key="k")
    team.agent.execute("PREPARE TRANSACTION 'fine'")
    team.agent.execute("COMMIT PREPARED 'fine'")
    assert team.visible() == {"parent", "new"}
