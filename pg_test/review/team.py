"""A tenant with one connection for each kind of access."""

import re
from functools import cached_property

from harness import ROOT


def ids(rows):
    return [row.id for row in rows]


def blocks(page, language="sql"):
    """The code blocks of a page of the manual."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


class Team:
    def __init__(self, db, tenant="acme", *, create=True):
        self.db = db
        self.tenant = db.tenant(tenant, dimensions=3) if create else tenant

    @cached_property
    def agent(self):
        return self.db.login("agent", self.tenant)

    @cached_property
    def sandbox(self):
        return self.db.login("sandbox", self.tenant)

    @cached_property
    def reviewer(self):
        return self.db.login("reviewer", self.tenant)

    @cached_property
    def auditor(self):
        return self.db.login("auditor", self.tenant)

    def write(self, content, source="user_message", subject="ann", **more):
        return self.agent.call_one(
            "remember", content, source, tenant=self.tenant, subject=subject, **more
        )

    def derive(self, content, *parents, **more):
        return self.write(content, derived_from=ids(parents), **more)

    def recall(self, query=None, subject="ann", **more):
        return self.agent.call("recall", query, tenant=self.tenant, subject=subject, **more)

    def visible(self, subject="ann"):
        listed = self.agent.call("list", tenant=self.tenant, subject=subject, k=1000)
        return {row.content for row in listed}

    def review(self, function, *args, **more):
        return self.reviewer.call(function, *args, tenant=self.tenant, **more)

    def audit(self, function, *args, **more):
        return self.auditor.call(function, *args, tenant=self.tenant, **more)

    def admin(self, function, *args, **more):
        return self.db.admin.call(function, *args, tenant=self.tenant, **more)

    def query(self, query, *params):
        """Runs a query on the views, as the auditor."""
        with self.auditor.transaction():
            self.auditor.call("set_context", self.tenant)
            return self.auditor.rows(query, *params)

    def states(self):
        return dict(self.query("SELECT content, state FROM agent_memory.memories"))

    def actions(self, memory):
        query = "SELECT action FROM agent_memory.write_log WHERE memory_id = %s ORDER BY id"
        return [row.action for row in self.query(query, memory.id)]

    def expire(self, *memories, reap=False):
        """Spares the tests a wait."""
        self.db.superuser.execute(
            "UPDATE agent_memory.memory_row SET expires_at = now() WHERE id = ANY (%s)",
            [ids(memories)],
        )
        if reap:
            self.db.admin.call("reap")

    def index_faults(self):
        return self.admin("verify_index")
