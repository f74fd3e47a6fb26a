"""Moving a tenant, through the commands in the manual."""

import json
from datetime import timedelta

import pytest

from harness import raises
from review.team import Team, blocks, ids

EXPORT, IMPORT = blocks("moving.md")[:2]
AWKWARD = ["\"quoted\", 'too'", "back\\slash \\n \\\\", "two\nlines\r\n\\.\n", "\t\x01\x02 烤鸭 🙂"]
VIEWS = ("memories", "write_log", "recall_log", "canaries")


@pytest.fixture
def exported(team):
    """The path of an export of a tenant with a little of everything."""
    team.db.admin.call("set_source", "ticket", ttl=timedelta(days=3), trusted=True)
    team.db.admin.call("alter_tenant", "acme", tool_names=["deploy"], max_held=77)
    for n, text in enumerate(AWKWARD):
        vector = [1 / 3, n + 1e-7, -2.0]
        team.write(text, "ticket", key=text, metadata={text: [text, 1.5]}, embedding=vector)
    team.write("old version", key="version")
    team.write("new version", key="version")
    poison = team.write("poison", "web_page")
    team.derive("child", poison)
    team.review("quarantine", [poison.id], AWKWARD[1])
    team.review("erase", [poison.id])
    team.review("share", [team.write("for all", subject="bob").id])
    team.expire(team.write("has expired"))
    team.review("create_canary", "duck", "烤鸭", [0.1, 0.2, 0.3], "ann")
    team.agent.call("observe", "web_page", tenant="acme", subject="ann", session="read")
    team.recall("version", session="chat")
    team.review("report_incident", "version", "wrong", 1.0, subject="ann", session="chat")
    team.db.cluster.psql(EXPORT, team.db.name, team.db.admin.info.user)
    return team.db.cluster.directory / "acme.jsonl"


def load(team, script=IMPORT):
    """Imports the file as the tenant "copy"."""
    script = script.replace("'acme'", "'copy'")
    team.db.cluster.psql(script, team.db.name, team.db.admin.info.user)
    return Team(team.db, "copy", create=False)


def test_an_export_comes_back_whole(team, exported):
    lines = [json.loads(line) for line in exported.read_text().split("\n")[:-1]]
    contents = {line["row"].get("content") for line in lines}
    assert contents >= set(AWKWARD) and "has expired" not in contents
    copy = load(team)

    for view in VIEWS:
        query = f"SELECT v::text FROM agent_memory.{view} v WHERE v::text !~ 'import_tenant'"
        assert sorted(copy.query(query)) == sorted(team.query(query)) != []
    assert copy.review("incidents") == team.review("incidents") != []
    assert copy.recall(embedding=[0.1, 0.2, 0.3]) == team.recall(embedding=[0.1, 0.2, 0.3]) != []
    assert ids(copy.recall("烤鸭 lines")) == ids(team.recall("烤鸭 lines")) != []
    assert copy.index_faults() == []
    assert copy.admin("export_tenant")[0] == team.admin("export_tenant")[0]

    assert copy.write("after reading", session="read").held_because == "observed_session"
    (mark,) = [line["row"]["id"] for line in lines if line["table"] == "quarantine_mark"]
    assert [row.content for row in copy.review("restore", f"{{{mark}}}")] == ["child"]
    assert copy.review("erase_subject", "bob") == [(1, 1, [], 0)]
    assert "for all" in team.visible()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text + "\n\n",
        lambda text: "\n".join(reversed(text.split("\n")[:-1])),
    ],
    ids=["crlf", "bom and empty lines", "reordered"],
)
def test_an_export_as_an_editor_saves_it(team, exported, save):
    exported.write_bytes(save(exported.read_text()).encode())
    assert load(team).states() == team.states()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: lines[:-1], "last line is missing"),
        (lambda lines: lines[1:], "first line is missing"),
        (lambda lines: lines[:3] + lines[4:], r"it has \d+ lines of"),
        (lambda lines: [*lines[:3], lines[3][:-9], *lines[4:]], "line 4: invalid input syntax"),
        (lambda lines: [*lines, lines[3]], "line 4: duplicate key"),
        (lambda lines: [x.replace("memory_row", "access_grant") for x in lines], "has no table"),
        (lambda lines: [lines[0].replace("\\\\\\\\", "\\\\"), *lines[1:]], "backslashes"),
        (lambda lines: [x.replace('"vector":"{', '"vector":"{1,') for x in lines], "4"),
    ],
)
def test_a_damaged_export_imports_nothing(team, exported, damage, message):
    exported.write_text("\n".join(damage(exported.read_text().split("\n")[:-1])))
    with pytest.raises(RuntimeError, match=f"(?s)ERROR.*{message}.*HINT"):
        load(team)
    assert Team(team.db, "copy", create=False).states() == {}


def test_import_needs_an_admin_and_an_empty_tenant(team):
    team.write("in use")
    for connection, sqlstate in ((team.db.admin, "55000"), (team.reviewer, "42501")):
        connection.execute("CREATE TEMP TABLE lines (line text)")
        with raises(sqlstate):
            connection.call("import_tenant", "lines", "acme")
    with raises("55000", "no import"):
        team.db.admin.call("_import_lines", "acme", ["{}"])
