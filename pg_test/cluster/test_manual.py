"""The SQL in the operator's manual runs as it is printed."""

import re

import yaml

from harness import ROOT


def test_the_statements_in_operating_md(db):
    db.tenant()
    role = db.role("reviewer", options="IN ROLE agent_memory_admin")
    db.admin.call("reap")
    blocks = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.DOTALL)
    # These need two servers, and test_logical.py runs them.
    blocks = [block for block in blocks if "PUBLICATION" not in block]
    outputs = [
        db.cluster.psql(block, db.name, "postgres" if "CREATE ROLE" in block else role)
        for block in blocks
    ]
    assert outputs[0] == "", "a reaper that has just run raises no alarm"
    assert "acme" in outputs[2]
    assert "memory_row" in outputs[3]


def test_the_query_for_postgres_exporter(db):
    db.tenant()
    db.login("agent").call("remember", "A page", "web_page", tenant="acme", subject="ann")
    db.admin.call("reap")
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.DOTALL)[1]
    exported = yaml.safe_load(text)["agent_memory"]
    row = db.connect(db.role(options="IN ROLE pg_monitor")).row(exported["query"])
    assert list(row._fields) == [name for metric in exported["metrics"] for name in metric]
    assert (row.tenant, row.trusted, row.held, row.waiting) == ("acme", 0, 1, 1)
