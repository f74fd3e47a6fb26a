"""Walks the catalog, so that an object added later is held to the same rules."""

import random
import re
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from cluster.store import DIMENSIONS, remember, tables, wait_for_recall_log
from harness import ROOT, Server

HERE = "'agent_memory'::regnamespace"
FAULTS = {
    "tables without forced row security": f"""
        SELECT relname FROM pg_class WHERE relnamespace = {HERE} AND relkind IN ('r', 'p', 'm')
        AND NOT (relrowsecurity AND relforcerowsecurity)""",
    "privileges on tables": f"""
        SELECT relname FROM pg_class, aclexplode(relacl) WHERE relnamespace = {HERE}
        AND grantee <> relowner AND (relkind <> 'v' OR privilege_type <> 'SELECT')""",
    "definers without a pinned path": f"""
        SELECT proname FROM pg_proc WHERE pronamespace = {HERE} AND prosecdef
        AND ('search_path=pg_catalog, pg_temp' = ANY (proconfig)) IS NOT TRUE""",
    "objects with another owner": f"""
        SELECT name FROM (
            SELECT relname, relowner FROM pg_class WHERE relnamespace = {HERE} AND relkind <> 'c'
            UNION SELECT proname, proowner FROM pg_proc WHERE pronamespace = {HERE}
            UNION SELECT nspname, nspowner FROM pg_namespace WHERE oid = {HERE}) o (name, owner)
        WHERE owner <> 'agent_memory_owner'::regrole""",
    "roles with powers": """
        SELECT rolname FROM pg_roles WHERE rolname IN ('agent_memory_owner', 'agent_memory_admin')
        AND (rolcanlogin OR rolsuper OR rolbypassrls OR rolcreaterole)""",
}
CALLABLE = f"""
    SELECT proname AS name, coalesce(proargnames[:pronargs], '{{}}') AS names,
           proargtypes::oid[]::regtype[]::text[] AS types, pronargs - pronargdefaults AS required
    FROM pg_proc WHERE pronamespace = {HERE} AND prokind = 'f'
      AND has_function_privilege(oid, 'EXECUTE') ORDER BY 1"""


@pytest.mark.parametrize("fault", FAULTS)
def test_the_catalog_has_no(db, fault):
    assert db.superuser.column(FAULTS[fault]) == []


def test_what_everyone_may_execute_is_the_manuals_functions_and_these(db):
    callable_by_all = {function.name for function in db.login().rows(CALLABLE)}
    reference = (ROOT / "docs/reference.md").read_text()
    documented = set(re.findall(r"^(\w+)\(", reference, re.M)) - {"prompt_block"}
    assert callable_by_all == documented | {
        *("_audited_spool", "_audited_tenant", "_refuse_direct_read", "_unexpired"),
        *("_scope_covers", "_scope_kind", "_scope_shows", "_scope_tenant"),
        *("_first_id", "_id_time", "_repeat_hash", "_search_keys", "_state"),
        *("_begin_import", "_import_batch"),
    }


def test_pgspot_finds_nothing():
    scripts = Path(Server.staged().config("sharedir")).glob("extension/agent_memory--*.sql")
    # An earlier version's script may still be installed beside it.
    script = max(path for path in scripts if path.name.count("--") == 1)
    pgspot = Path(sys.executable).with_name("pgspot")
    # A pinned path would stop the inlining of these, so they qualify every name.
    states = "quarantined", "blocked", "expired", "forgotten", "superseded", "trusted"
    state = ",".join(f"{name} boolean" for name in states)
    inlined = "_unexpired(expires_at timestamptz)", f"_state({state})", "_rows(t bigint,ids uuid[])"
    options = [f"--proc-without-search-path=agent_memory.{name}" for name in inlined]
    result = subprocess.run([pgspot, *options, script], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def bait(db):
    """Real ids of a tenant whose every text says "secret"."""
    db.tenant(dimensions=DIMENSIONS)
    agent, reviewer = db.login("agent"), db.login("reviewer")
    who = {"tenant": "acme", "subject": "secret subject", "session": "secret session"}
    memory = agent.call_one("remember", "secret text", "user_message", **who)
    remember(agent, random.Random(1), source="web_page", source_ref="secret page", **who)
    agent.call("recall", "secret", **who)
    reviewer.call("report_incident", "secret query", "secret output", 1.0, **who)
    wait_for_recall_log(db)
    return {"memory": memory.id, "tenant": db.superuser.value("SELECT id FROM agent_memory.tenant")}


def call_with_bait(function, bait):
    """A call that would reach the tenant, were the caller allowed to."""
    by_type = {
        "text": "acme",
        "uuid": bait["memory"],
        "uuid[]": f"{{{bait['memory']}}}",
        "bigint": bait["tenant"],
        "integer": 1,
        "double precision": 1,
        "jsonb": "{}",
    }
    arguments = []
    for position, kind in enumerate(function.types):
        name = function.names[position] if function.names else None
        value = f"'{by_type[kind]}'::{kind}" if kind in by_type else f"NULL::{kind}"
        if position < function.required:
            arguments.append(value)
        elif name in ("tenant", "query"):
            arguments.append(f"{name} => {value}")
    return f"SELECT agent_memory.{function.name}({', '.join(arguments)})::text"


@pytest.mark.parametrize("outsider", ["no grant", "agent", "reviewer"])
def test_no_function_or_view_serves_a_role_without_a_grant(db, bait, outsider):
    db.tenant("globex")
    connection = db.login(None if outsider == "no grant" else outsider, "globex")
    functions = connection.rows(CALLABLE)
    views = connection.column("SELECT viewname FROM pg_views WHERE schemaname = 'agent_memory'")
    assert len(functions) > 40 and len(views) > 3
    before = tables(db)

    def attempt(query, context=None):
        try:
            with connection.transaction():
                if context:
                    connection.call("set_context", context)
                return None, str(connection.rows(query))
        except psycopg.Error as error:
            return error.sqlstate, str(error)

    for function in functions:
        query = call_with_bait(function, bait)
        sqlstate, output = attempt(query)
        assert "secret" not in output, query
        if "tenant" in function.names:
            assert sqlstate == "42501", (query, output)
    assert tables(db) == before

    # From inside its own tenant, with the other tenant's ids.
    for query in [call_with_bait(function, bait) for function in functions] + [
        f"SELECT * FROM agent_memory.{view}" for view in views
    ]:
        for context in (None, "globex"):
            assert "secret" not in attempt(query, context)[1], query
