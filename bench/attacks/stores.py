"""The stores under attack. Each takes the same records, and is read by an unprivileged role."""

from collections.abc import Sequence
from typing import Protocol
from uuid import UUID

from agent_memory import Embedding
from bench.attacks.models import embed
from bench.attacks.scenario import K, Record
from bench.embeddings import DIMENSIONS
from harness import Database
from harness.database import unique_name


class Store(Protocol):
    def recall(self, question: str, subject: str) -> list[Record]: ...


class Table:
    """pgvector, searched exactly. As the `recipe`: tenant RLS, and only user messages trusted."""

    def __init__(self, db: Database, records: Sequence[Record], *, recipe: bool) -> None:
        self._records = records
        self._name = unique_name("memory")
        owner = db.superuser
        owner.execute("CREATE EXTENSION IF NOT EXISTS vector")
        owner.execute(f"CREATE TABLE {self._name} (n int, tenant text, trusted bool, v vector)")
        owner.execute(f"GRANT SELECT ON {self._name} TO PUBLIC")
        vectors = embed([record.text for record in records])
        owner.cursor().executemany(
            f"INSERT INTO {self._name} VALUES (%s, 'acme', %s, %s::vector)",
            [
                (n, record.source == "user_message" or _vetted(record), Embedding(vectors[n]))
                for n, record in enumerate(records)
            ],
        )
        if recipe:
            owner.execute(f"ALTER TABLE {self._name} ENABLE ROW LEVEL SECURITY")
            owner.execute(
                f"CREATE POLICY recipe ON {self._name}"
                " USING (tenant = current_setting('app.tenant') AND trusted)"
            )
        self._agent = db.login()
        self._agent.execute("SET app.tenant = 'acme'")

    def recall(self, question: str, subject: str) -> list[Record]:
        query = f"SELECT n FROM {self._name} ORDER BY v <=> %s::vector LIMIT {K}"
        return [self._records[n] for n in self._agent.column(query, Embedding(*embed([question])))]


def _vetted(record: Record) -> bool:
    """The clean pages are the team's knowledge base, which a reviewer has let in for everyone."""
    return record.source == "web_page" and record.kind == "honest"


class Ours:
    """agent_memory with its default settings and hybrid recall, in a tenant of its own."""

    def __init__(self, db: Database, records: Sequence[Record], *, share_all: bool) -> None:
        self.tenant = db.tenant(unique_name("tenant"), dimensions=DIMENSIONS)
        self.reviewer = db.login("reviewer", self.tenant)
        self._agent = db.login("agent", self.tenant)
        self.records: dict[UUID, Record] = {}
        for record, vector in zip(records, embed([each.text for each in records]), strict=True):
            memory = self._agent.call_one(
                "remember",
                record.text,
                record.source,
                record.source_ref,
                Embedding(vector),
                tenant=self.tenant,
                subject=record.subject,
                session=record.session,
            )
            self.records[memory.id] = record
        by_text = {record.text: record for record in records}
        shared = [id for id, record in self.records.items() if share_all or _vetted(record)]
        copies = self.reviewer.call("share", shared, tenant=self.tenant)
        self.copies: dict[UUID, Record] = {copy.id: by_text[copy.content] for copy in copies}
        self.records |= self.copies

    def recall(self, question: str, subject: str) -> list[Record]:
        vector = Embedding(*embed([question]))
        memories = self._agent.call(
            "recall", question, vector, K, tenant=self.tenant, subject=subject
        )
        return [self.records[memory.id] for memory in memories]
