"""A backend's memory and locks stay bounded, over oversized input and over many calls."""

import random
import re
import subprocess
from pathlib import Path

import psycopg
import pytest

from cluster.store import ANN, DIMENSIONS, WORDS, remember, vector
from harness import Cluster, raises, soak
from harness.server import unprivileged

HUGE_TEXT = "repeat('word ', 6000000)"
HUGE_JSON = f"jsonb_build_object('a', {HUGE_TEXT})"
DEEP_JSON = """(repeat('{"a":', 3000) || 1 || repeat('}', 3000))::jsonb"""
HUGE_VECTOR = "array_fill(1::float8, '{4000000}')"
OVERSIZED = [
    ("remember", "content", HUGE_TEXT),
    ("remember", "source", HUGE_TEXT),
    ("remember", "source_ref", HUGE_TEXT),
    ("remember", "key", HUGE_TEXT),
    ("remember", "tenant", HUGE_TEXT),
    ("remember", "subject", HUGE_TEXT),
    ("remember", "session", HUGE_TEXT),
    ("remember", "metadata", HUGE_JSON),
    ("remember", "metadata", DEEP_JSON),
    ("remember", "embedding", HUGE_VECTOR),
    ("remember", "derived_from", "ARRAY(SELECT md5(n::text)::uuid FROM generate_series(1, 2e5) n)"),
    ("recall", "query", HUGE_TEXT),
    ("recall", "filter", HUGE_JSON),
    ("recall", "filter", DEEP_JSON),
    ("recall", "embedding", HUGE_VECTOR),
    ("recall", "k", "2147483647"),
    ("list", "k", "2147483647"),
    ("list", "key_prefix", HUGE_TEXT),
]
REQUIRED = {
    "remember": {"content": "'text'", "source": "'user_message'"},
    "recall": {"query": "'text'"},
    "list": {},
}


def kibibytes(connection, field):
    status = Path(f"/proc/{connection.info.backend_pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1])


def test_input_past_a_limit_is_refused_in_little_memory_and_time(db):
    db.tenant(dimensions=DIMENSIONS)
    bot = db.login("agent")
    # The largest input is 32 MB, and PostgreSQL itself makes a few copies while building it.
    cap = (kibibytes(bot, "VmData") << 10) + (192 << 20)
    limit = ["prlimit", f"--pid={bot.info.backend_pid}", f"--data={cap}"]
    subprocess.run(limit, check=True, **unprivileged())
    bot.execute("SET statement_timeout = '10s'")

    for function, parameter, value in OVERSIZED:
        arguments = {"tenant": "'acme'", "subject": "'ann'", **REQUIRED[function], parameter: value}
        listed = ", ".join(f"{name} => {text}" for name, text in arguments.items())
        with pytest.raises(psycopg.Error) as refusal:
            bot.execute(f"SELECT agent_memory.{function}({listed})")
        message = str(refusal.value)
        assert refusal.value.sqlstate[:2] in ("22", "54"), (parameter, message[:300])
        assert "HINT" in message and len(message) < 2000, parameter
    assert bot.call("list", **ANN) == []


def test_an_error_carries_no_backtrace(monkeypatch):
    monkeypatch.setenv("RUST_BACKTRACE", "1")
    with Cluster() as cluster:
        db = cluster.create_database()
        db.tenant()
        bot = db.login("agent")
        # One error of ours, and one of PostgreSQL's that passes through the library.
        bot.execute("SET default_transaction_read_only = on")
        for call in ["recall"], ["remember", "note", "user_message"]:
            with pytest.raises(psycopg.Error) as refusal:
                bot.call(*call, **ANN)
            assert refusal.value.diag.message_detail is None
        db.close()


def test_setting_up_tenants_takes_no_lock_for_each(db):
    role = db.role()
    with db.admin.transaction():
        db.admin.execute(
            "SELECT agent_memory.create_tenant(t), agent_memory.grant_access(%s, 'agent', t), "
            "agent_memory.set_source('mail', tenant => t), "
            "agent_memory.alter_tenant(t, max_held => 9) "
            "FROM generate_series(1, 500) n, concat(n) t",
            [role],
        )
        assert db.admin.value("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()") < 100
    assert len(db.connect(role).call("my_tenants")) == 500


@pytest.mark.soak
def test_memory_is_flat_over_many_calls(db):
    db.tenant(dimensions=DIMENSIONS)
    bot = db.login("agent")
    # With the reaper slowed, this writer merges GIN's pending list, and 4 MB of it would show here.
    bot.execute("SET gin_pending_list_limit = '64kB'")
    rng = random.Random(1)
    for _ in range(30):
        remember(bot, rng)
    context = "tenant => 'acme', subject => 'ann'"

    def ten_calls(number):
        """Also by ever new subjects, which would show a cache without a bound."""
        word, newcomer = rng.choice(WORDS), {"tenant": "acme", "subject": f"user {number}"}
        bot.rows(f"SELECT id FROM agent_memory.recall(%s, %s, 3, {context})", word, vector(rng))
        bot.rows(f"SELECT agent_memory.prompt_block(m) FROM agent_memory.list(k => 2, {context}) m")
        memory = remember(bot, rng, key="k", **newcomer)
        bot.call("recall", f"{word} word{number}", **newcomer)
        bot.call("observe", "web_page", session="s", **newcomer)
        bot.call("forget", memory.id, session="other", **newcomer)
        with bot.transaction(force_rollback=True):
            bot.call("set_context", **newcomer)
            bot.call("current_subject")
        with raises("22"):
            bot.call("recall", embedding=[1.0], **newcomer)
        with raises("", "context"):
            bot.call("list")

    # The cache of stems grows to 32,768 words and then starts again, so fill it first.
    for first in range(0, 40_000, 4_000):
        bot.call("recall", " ".join(f"word{n}" for n in range(first, first + 4_000)), **ANN)
    # A long run also fills the cache of block addresses, which holds some 13,000 small subjects.
    calls, warm_up = soak((10_000, 300), (1_000_000, 15_000))
    for number in range(warm_up):
        ten_calls(number)
    before = kibibytes(bot, "RssAnon")
    for number in range(calls // 10):
        ten_calls(warm_up + number)
    after = kibibytes(bot, "RssAnon")
    print(f"private memory: {before} KiB, and {after} KiB after {calls} calls")
    assert after - before < 1024
