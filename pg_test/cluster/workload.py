"""Concurrent writers and readers that remember what the server acknowledged."""

import random
import threading
import uuid
from collections import Counter
from contextlib import contextmanager

import psycopg

from cluster.store import WORDS, assert_index_sound, remember, vector
from harness import wait_until


class Workload:
    def __init__(self, db):
        self.db = db
        self.written = {}
        self.forgotten = set()
        self.recall_sessions = []
        self.errors = Counter()
        self._rounds = 0

    @contextmanager
    def running(self):
        """Keeps three clients busy, each until its connection breaks or the block ends."""
        self._rounds += 1
        stop = threading.Event()
        clients = [
            threading.Thread(target=self._client, args=(self.db.connect("bot"), number, stop))
            for number in range(3)
        ]
        for client in clients:
            client.start()
        try:
            yield
        finally:
            stop.set()
            for client in clients:
                client.join()
            self.db.close()

    def wait_for_writes(self, count):
        goal = len(self.written) + count
        wait_until(lambda: len(self.written) >= goal)

    def _client(self, connection, number, stop):
        rng = random.Random(self._rounds * 10 + number)
        while not stop.is_set() and not connection.closed:
            try:
                self._step(connection, rng, rng.choice(["ann", "ann", "bob"]))
            except psycopg.Error as error:
                self.errors[error.sqlstate] += 1

    def _step(self, connection, rng, subject):
        who = {"tenant": "acme", "subject": subject, "session": "busy"}
        with connection.transaction():
            batch = [remember(connection, rng, **who) for _ in range(rng.choice([1, 1, 5]))]
        self.written.update({memory.id: memory for memory in batch})

        remember(connection, rng, ttl="50 milliseconds", **who)
        regretted = remember(connection, rng, **who)
        connection.call("forget", regretted.id, **who)
        self.forgotten.add(regretted.id)

        session = uuid.uuid4().hex
        connection.call("recall", rng.choice(WORDS), vector(rng), **who | {"session": session})
        self.recall_sessions.append(session)

    def assert_nothing_lost(self):
        assert_index_sound(self.db)
        with self.db.connect("rev") as reviewer, reviewer.transaction():
            reviewer.call("set_context", "acme")
            stored = dict(reviewer.rows("SELECT id, content FROM agent_memory.memories"))
        assert [key for key, m in self.written.items() if stored.get(key) != m.content] == []

        with self.db.connect("bot") as bot:
            for memory in list(self.written.values())[-20:]:
                rare_word = memory.content.split('"')[1]
                found = bot.call("recall", rare_word, tenant="acme", subject=memory.subject)
                assert found[0].id == memory.id
            for subject in ("ann", "bob"):
                assert not bot.call("list", list(self.forgotten), tenant="acme", subject=subject)

    def assert_every_recall_logged_once(self):
        def logged():
            with self.db.connect("rev") as reviewer, reviewer.transaction():
                reviewer.call("set_context", "acme")
                return Counter(reviewer.column("SELECT session FROM agent_memory.recall_log"))

        wait_until(lambda: set(self.recall_sessions) <= set(logged()))
        counts = logged()
        assert {counts[session] for session in self.recall_sessions} == {1}
