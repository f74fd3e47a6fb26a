"""pg_repack copies a table while triggers log its changes, so every write must fire them."""

import itertools
import random
import threading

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
            for _ in range(3):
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
