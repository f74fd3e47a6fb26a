"""A tenant with one unprivileged role for each kind of access."""

from datetime import timedelta
from functools import cached_property

from psycopg.types.json import Jsonb

DAY = timedelta(days=1)


def contents(memories):
    return [memory.content for memory in memories]


def ids(memories):
    return [memory.id for memory in memories]


def lifetime(memory):
    """In whole days; None for ever."""
    return memory.expires_at and round((memory.expires_at - memory.created_at) / DAY)


class Caller:
    """Makes each call in a transaction of its own, with this tenant, subject and session."""

    def __init__(self, connection, **context):
        self.connection = connection
        self.context = context

    def at(self, **context):
        return Caller(self.connection, **self.context | context)

    def call(self, function, *args, **named):
        return self.connection.call(function, *args, **self.context | named)

    def remember(self, content, source="user_message", **named):
        (memory,) = self.call("remember", content, source, **named)
        return memory

    def say(self, *messages, **named):
        """Sends a transcript, in which a bare text is the user's."""
        shaped = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
        return self.call("remember_messages", Jsonb(shaped), **named)

    def extract(self, content, *parents, **named):
        return self.remember(content, "extracted", derived_from=ids(parents), **named)

    def fill(self, count, text="note", source="user_message"):
        """Writes `text 1` to `text count` in one statement."""
        return self.connection.column(
            "SELECT m.id FROM generate_series(1, %s::int) i, "
            "agent_memory.remember(%s || ' ' || i, %s, tenant => %s, subject => %s) m",
            *(count, text, source, self.context["tenant"], self.context.get("subject")),
        )

    def recall(self, query=None, **named):
        return self.call("recall", query, **named)

    def list(self, **named):
        return self.call("list", **named)

    def observe(self, source="web_page", **named):
        self.call("observe", source, **named)

    def forget(self, **named):
        return self.call("forget", **named)[0][0]

    def sees(self):
        """The contents of all that it can list, sorted. Recall must find just the same."""
        listed = self.list(k=1000)
        everything = " ".join(contents(listed))
        recalled = self.recall(f"{everything} note", k=1000)
        assert sorted(ids(recalled)) == sorted(ids(listed))
        return sorted(contents(listed))


class Tenant:
    def __init__(self, db, name="acme", **options):
        self.db = db
        self.name = db.tenant(name, **options)

    def login(self, access, **context):
        return Caller(self.db.login(access, self.name), tenant=self.name, **context)

    @cached_property
    def agent(self):
        return self.login("agent", subject="alice")

    @cached_property
    def sandbox(self):
        return self.login("sandbox", subject="alice")

    @cached_property
    def user(self):
        return self.login("self_service", subject="alice")

    @cached_property
    def reviewer(self):
        return self.login("reviewer")

    @cached_property
    def auditor(self):
        return self.login("auditor")

    def audit(self, query, *params):
        """The rows of an auditor's query on the views."""
        connection = self.auditor.connection
        with connection.transaction():
            connection.call("set_context", self.name)
            return connection.rows(query, *params)

    def states(self):
        return dict(self.audit("SELECT content, state FROM agent_memory.memories"))


def let_pass(db, time):
    """Brings every expiry nearer, as if that much time had gone by."""
    for table in "memory_row", "observation":
        db.superuser.execute(
            f"UPDATE agent_memory.{table} SET expires_at = expires_at - %s "
            "WHERE expires_at IS NOT NULL",
            [time],
        )


def let_age(db, time):
    """As `let_pass`, and all that is stored becomes that much older. Ids and the index do not."""
    let_pass(db, time)
    db.superuser.execute(
        "UPDATE agent_memory.memory_row SET created_at = created_at - %(time)s, "
        "said_at = said_at - %(time)s, forgotten_at = forgotten_at - %(time)s",
        {"time": time},
    )
    db.superuser.execute(
        "UPDATE agent_memory.known_message SET expires_at = expires_at - %s", [time]
    )


def count(db, table="memory_row"):
    """How many rows are really there, whatever the policies show."""
    return db.superuser.value(f"SELECT count(*) FROM agent_memory.{table}")
