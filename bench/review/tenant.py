"""A tenant of many memories, with its logs."""

import time

import numpy as np
from tqdm import tqdm

from bench.wordnet import glosses
from harness import Cluster, Connection, Database

SUBJECT_SIZE = 10_000
SESSION_SIZE = 500
TEXTS = 100_000
# The first subjects have a writer of their own: many matches, all old, are hardest to search.
EARLY_SUBJECTS = 10

# One memory in ten is held, and another one in ten has an embedding.
WRITE_SUBJECT = """
    SELECT count(agent_memory.remember(
        text, CASE WHEN n %% 10 = 0 THEN 'web_page' ELSE 'user_message' END,
        embedding => CASE WHEN n %% 10 = 1 THEN embedding END, tenant => 'acme', subject => %s,
        session => %s))
    FROM gloss WHERE n >= %s AND n < %s"""
READ_SUBJECT = """
    SELECT count(*) FROM unnest(ARRAY(
        SELECT id FROM agent_memory.list(k => 1000, tenant => 'acme', subject => %s))) page,
        agent_memory.list(k => 10, before => page)"""
WRITE_FAMILY = """
    CREATE FUNCTION family(size integer, deep boolean) RETURNS uuid[] LANGUAGE plpgsql AS $$
    DECLARE
        ids uuid[] := '{}';
        source record;
    BEGIN
        FOR source IN SELECT * FROM gloss WHERE n < size ORDER BY n LOOP
            ids := ids || (agent_memory.remember(
                source.text, 'user_message', embedding => source.embedding,
                derived_from => CASE WHEN deep THEN ids[cardinality(ids):] ELSE ids[:1] END)).id;
        END LOOP;
        RETURN ids;
    END $$"""


def open_tenant(cluster: Cluster) -> Database:
    """The benchmark's database, created if this cluster lacks it."""
    with cluster.connect() as connection:
        if connection.rows("SELECT 1 FROM pg_database WHERE datname = 'review'"):
            return Database(cluster, "review")
    db = cluster.create_database("review")
    texts, vectors = glosses(TEXTS)
    db.tenant(dimensions=vectors.shape[1])
    for role in ("agent", "early_agent", "reviewer"):
        db.superuser.execute(f"CREATE ROLE {role} LOGIN")
        db.superuser.call("grant_access", role, role.removeprefix("early_"), all_tenants=True)
    db.superuser.execute(WRITE_FAMILY)
    db.superuser.execute("CREATE TABLE gloss (n integer PRIMARY KEY, text text, embedding real[])")
    with db.superuser.cursor().copy("COPY gloss FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["integer", "text", "real[]"])
        for number, (text, vector) in enumerate(zip(texts, np.asarray(vectors), strict=True)):
            copy.write_row((number, text, vector.tolist()))
    db.superuser.execute("GRANT SELECT ON gloss TO PUBLIC")
    return db


def fill(db: Database, memories: int) -> None:
    """Adds the subjects that are missing, each with 10,000 memories and 1,000 reads."""
    early, later = db.connect("early_agent"), db.connect("agent")
    for number in tqdm(range(memories // SUBJECT_SIZE), "subjects"):
        agent = early if number < EARLY_SUBJECTS else later
        subject = f"user-{number}"
        if not agent.call("list", k=1, tenant="acme", subject=subject):
            for place in range(number * SUBJECT_SIZE, (number + 1) * SUBJECT_SIZE, SESSION_SIZE):
                session, start = f"chat-{place // SESSION_SIZE}", place % TEXTS
                agent.rows(WRITE_SUBJECT, subject, session, start, start + SESSION_SIZE)
            agent.rows(READ_SUBJECT, subject)
    settle(db)
    db.superuser.execute("VACUUM ANALYZE")


def write_family(agent: Connection, *, deep: bool) -> list[object]:
    """10,000 memories of the subject "family", each derived from the last or from the first."""
    with agent.transaction():
        agent.call("set_context", "acme", "family")
        return list(agent.value("SELECT family(%s, %s)", SUBJECT_SIZE, deep))


def settle(db: Database) -> None:
    """Waits until the worker has loaded the spool and done its upkeep."""
    idle = """
        SELECT NOT EXISTS (SELECT FROM agent_memory._spooled_recalls(NULL))
           AND NOT EXISTS (SELECT FROM agent_memory.index_chore)"""
    while not db.superuser.value(idle):
        time.sleep(0.5)
