"""A server whose clock steps. libfaketime moves the clock of its processes alone."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from cluster.store import ANN, FAST_REAPER, assert_reaper_runs, empty_store, remember
from harness import Cluster, wait_until

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)


@pytest.mark.skipif(not FAKETIME, reason="libfaketime is not installed")
def test_after_two_days_ahead_and_back_nothing_stays_in_the_future():
    cluster = Cluster(FAST_REAPER)
    offset = cluster.directory / "offset"

    def set_clock(to):
        offset.with_suffix(".new").write_text(to)
        offset.with_suffix(".new").replace(offset)

    set_clock("+0")
    cluster.server_environment = {
        "LD_PRELOAD": str(FAKETIME),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
    }
    with cluster:
        db, rng = empty_store(cluster), random.Random(1)
        bot, reviewer = db.connect("bot"), db.connect("rev")

        def is_now(time):
            return abs(time - datetime.now(UTC)) < timedelta(minutes=10)

        def last_run():
            return db.superuser.value("SELECT last_run FROM agent_memory.reaper_status")

        set_clock("+2d")
        ahead = remember(bot, rng, key="city")
        assert not is_now(ahead.created_at)
        bot.call("recall", "piano", **ANN)
        # The workers of 15 keep the real clock: they are forked inside a call that suspends faking.
        if cluster.server.major > 15:
            wait_until(lambda: last_run() and not is_now(last_run()))
        db.superuser.execute(
            "UPDATE agent_memory.reaper_run"
            " SET last_error = 'a passing fault', last_error_at = now() + '1 hour'"
        )
        set_clock("+0")

        memory = remember(bot, rng)
        assert is_now(memory.created_at)
        assert is_now(memory.expires_at - timedelta(days=30))
        moved = remember(bot, rng, key="city")
        assert [m.id for m in bot.call("list", key="city", **ANN)] == [moved.id]
        bot.call("recall", memory.content, session="after", **ANN)
        with reviewer.transaction():
            reviewer.call("set_context", "acme")
            assert is_now(
                reviewer.value("SELECT at FROM agent_memory.recall_log WHERE session = 'after'")
            )

        assert_reaper_runs(db)
        wait_until(lambda: last_run() and is_now(last_run()))
        wait_until(
            lambda: not db.superuser.value("SELECT last_error FROM agent_memory.reaper_status")
        )
        wait_until(lambda: not any((cluster.data / "agent_memory").iterdir()))
