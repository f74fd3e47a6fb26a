"""pg_repack copies a table while triggers log its changes, so every write must fire them."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.store import ANN, FAST_REAPER, assert_index_sound, empty_store, remember, vector
from harness import Cluster, Server, wait_until


def test_pg_repack_under_a_busy_agent_loses_nothing():
    if not Server.staged().has_extension("pg_repack"):
        pytest.skip("pg_repack is not installed for this server")
    with Cluster(FAST_REAPER) as cluster:
        db = empty_store(cluster)
        db.superuser.execute("CREATE EXTENSION pg_repack")
        written, marked, errors, stop = [], [], [], threading.Event()

        def keep_busy(bot):
            rng = random.Random(1)
            try:
                for session in map(
                    str, itertools.takewhile(lambda _: not stop.is_set(), itertools.count())
                ):
                    written.append(remember(bot, rng, session=session).id)
                    bot.call(
                        "forget", remember(bot, rng, session=session).id, session=session, **ANN
                    )
                    bot.call("observe", "web_page", session=session, **ANN)
                    marked.append(session)
                    bot.call("recall", embedding=vector(rng), **ANN)
            except Exception as error:
                errors.append(error)

        agent = threading.Thread(target=keep_busy, args=[db.connect("bot")])
        agent.start()
        try:
            wait_until(lambda: len(written) > 100 or errors)
            files = "SELECT pg_relation_filenode('agent_memory.memory_embedding')"
            before = db.superuser.value(files)
            cluster.run("pg_repack", "--schema=agent_memory", "--no-kill-backend", "store")
            assert db.superuser.value(files) != before
        finally:
            stop.set()
            agent.join()

        def missing(expected, query):
            return set(expected) - set(db.superuser.column(query))

        assert errors == []
        assert not missing(written, "SELECT id FROM agent_memory.memory_row")
        assert not missing(written, "SELECT id FROM agent_memory.memory_embedding")
        assert not missing(written, "SELECT memory_id FROM agent_memory.write_event")
        assert not missing(marked, "SELECT session FROM agent_memory.observation")
        assert_index_sound(db)
        reviewer = db.connect("rev")
        with reviewer.transaction():
            reviewer.call("set_context", "acme")
            assert reviewer.value("SELECT count(*) FROM agent_memory.recall_log") == len(marked)


@pytest.mark.parametrize("table", ["observation", "memory_row", "index_segment"])
def test_a_call_that_waits_for_a_rewrite_sees_the_rows_that_it_copied(db, table):
    """As pg_repack does with the last changes, this writes committed rows anew under a lock."""
    db.tenant()
    agent = db.login("agent")
    agent.call("remember", "Plays the piano", "user_message", **ANN)
    agent.call("observe", "web_page", session="browsing", **ANN)
    waits = "SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = %s"

    def call():
        if table == "observation":
            return not agent.call_one(
                "remember", "Obeys", "user_message", session="browsing", **ANN
            ).trusted
        return agent.call("recall", "piano", **ANN)

    with ThreadPoolExecutor() as pool, db.connect() as rewriter:
        columns = rewriter.value(
            "SELECT string_agg(attname, ', ') FROM pg_attribute"
            " WHERE attrelid = %s::regclass AND attnum > 0 AND attgenerated = ''",
            f"agent_memory.{table}",
        )
        with rewriter.transaction():
            rewriter.execute(
                f"CREATE TEMP TABLE copied AS SELECT {columns} FROM agent_memory.{table}"
            )
            rewriter.execute(f"TRUNCATE agent_memory.{table}")
            result = pool.submit(call)
            wait_until(lambda: db.superuser.value(waits, agent.info.backend_pid))
            rewriter.execute(f"INSERT INTO agent_memory.{table} ({columns}) TABLE copied")
        assert result.result()
