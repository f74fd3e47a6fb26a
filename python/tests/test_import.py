"""`agent-memory import`: files as people save them give the right rows, or say why not."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pytest

from agent_memory.cli import main
from agent_memory.importing.times import to_iso
from tests.client_helpers import DIMENSIONS, stored

SAMPLES = Path(__file__).with_name("samples")
CSV = (SAMPLES / "memories.csv").read_text()
COLUMNS = "subject, content, source, key, created_at, metadata"
EXPECTED = [
    ("007", "Drives an old car", "model_output", "car", datetime(2025, 12, 1, tzinfo=UTC), {}),
    (
        *("ann", "Lives in Zürich, near the lake", "user_message", "home"),
        *(datetime(2026, 3, 4, tzinfo=UTC), {"topic": "home"}),
    ),
    (
        *("ann", 'Said "no peanuts"\nand no shellfish', "user_message", None),
        *(datetime(2026, 3, 25, 17, 30, tzinfo=UTC), {}),
    ),
]


class Result(NamedTuple):
    status: object
    out: str
    err: str


class Importer:
    def __init__(self, db, path, capsys):
        self.db, self.path, self.capsys = db, path, capsys
        self.tenant = db.tenant(dimensions=DIMENSIONS)
        self.reviewer = db.login("reviewer")

    def __call__(self, text, *options, encoding="utf-8"):
        self.path.write_bytes(text.encode(encoding))
        dsn = self.db.conninfo(self.db.admin.info.user)
        try:
            status = main(["import", str(self.path), "--dsn", dsn, "--tenant", "acme", *options])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *self.capsys.readouterr())

    def stored(self, columns=COLUMNS):
        return [tuple(row) for row in stored(self.reviewer, columns)]


@pytest.fixture
def bring(db, tmp_path, capsys):
    return Importer(db, tmp_path / "file", capsys)


def test_every_spelling_of_a_file_gives_the_same_rows(bring):
    lines = (SAMPLES / "memories.jsonl").read_text()
    objects = [json.loads(line) for line in lines.splitlines()]
    header, body = CSV.split("\n", 1)
    semicolons = CSV.replace(",", ";").replace("; near", ", near")
    first = bring(CSV)
    assert first.out.startswith("3 imported, 0 duplicate, 0 expired, 0 rejected.\n3 held")
    assert bring.stored() == EXPECTED

    for text, *options in [
        [lines],
        ["\ufeff" + lines.replace("\n", "\r\n\r\n")],
        [json.dumps(objects)],
        [json.dumps({"memories": objects}, indent=2)],
        ["\ufeff" + CSV],
        ["sep=;\n" + semicolons],
        [semicolons.replace(";", "\t")],
        ["Memory\nExported on Friday,,,,,\n\n" + CSV + ",,,,,\n\n"],
        [CSV + header + "\n"],
        ["User ID,Text,SOURCE, Key ,createdAt,Metadata,\n" + body],
        [CSV.replace("2025-12-01,", "2025-12-01")],
        [CSV.replace("2026-03-04", "4 March 2026").replace("2026-03-25", "25/03/2026")],
        [CSV.replace("2026-03-04", "04/03/2026"), "--date-order", "dmy"],
        [CSV.replace("2026-03-04", "3/4/26"), "--date-order", "mdy"],
        [CSV.replace("ann,", " ann ,"), "--trim"],
        [CSV.replace("user_message,,", "user_message,NULL,"), "--null", "NULL"],
        [CSV.replace("subject", "Customer"), "--column", "customer=subject"],
    ]:
        assert bring(text, *options)[:2] == (None, summary(0, 3, 0)), text
    assert bring(CSV, "--encoding", "utf-16", encoding="utf-16").out == summary(0, 3, 0)


def summary(imported, duplicate, rejected):
    return f"{imported} imported, {duplicate} duplicate, 0 expired, {rejected} rejected.\n"


def test_an_ambiguous_row_is_rejected_with_its_line_and_the_fix(bring):
    rows = {
        " u,a,,": 'subject " u" has spaces around it. Pass --trim',
        "u\u200b,a,,": 'subject "u<U+200B>" starts or ends with an invisible character',
        "1.23457E+11,a,,": "reformatted as a number",
        "u,a,NULL,": 'key "NULL" may stand for no value. If so, pass --null "NULL"',
        "u,a,,04/03/2026": "could be 2026-03-04 or 2026-04-03. Pass --date-order dmy or mdy",
        "u,a\0,,": "has a NUL character",
        "u,a,,46085": 'created_at "46085" is not a time',
        "u,a,,2999-01-01": "is not between 1970 and now",
        "u,tea, with milk,,2026-01-01": "it has 5 cells, and the header 4",
        "the rest of a line": "it has 1 cells",
        ",a,,": "Pass --subject for such rows, or --shared to show them",
    }
    text = "\n".join(["subject,content,key,created_at", 'u,"two\nlines",,', *rows])
    result = bring(text, "--source", "user_message", "--trusted")
    assert (result.status, result.out) == (1, summary(1, 0, len(rows)))
    problems = dict(line.split(": ", 1) for line in result.err.splitlines())
    for line, cause in enumerate(rows.values(), start=4):
        assert cause in problems[f"line {line}"]
    assert bring.stored("subject, content, trusted") == [("u", "two\nlines", True)]


def test_a_fault_of_the_whole_file_stores_nothing(bring):
    good = "subject,content,source\n" + "ann,tea,user_message\n" * 2500
    for text, cause in [
        ("", "the file is empty"),
        ("ann,Likes tea\n", 'no header names a column "content"'),
        (CSV.replace("subject", "customer"), 'Pass --column "customer=FIELD"'),
        (CSV.replace("key", "Subject"), '2 columns are named "subject"'),
        (CSV.replace("key", "user_id"), "two columns give the subject"),
        (good + 'ann,"open,user_message\n', "line 2502 is not CSV"),
        ('{"results": [\n{"id": 1,', "neither JSON nor JSON Lines"),
    ]:
        assert cause in bring(text).status
    assert "pass --encoding" in bring(good + CSV, encoding="cp1252").status
    assert bring.stored() == []


def test_bad_json_lines_are_rejected_one_by_one(bring):
    good = {"subject": 17, "content": "tea", "source": "user_message"}
    bad = [[1], good | {"content": {"a": 1}}, good | {"source": None}, good | {"content": "\ud800"}]
    result = bring("\n".join([json.dumps(good), "{", *map(json.dumps, bad)]), "--trusted")
    assert result.out == summary(1, 0, 5)
    assert "line 2: it is not JSON" in result.err and "line 5: it has no source" in result.err
    assert bring.stored("subject, content") == [("17", "tea")]


def test_a_dry_run_reports_the_same_and_stores_nothing(bring):
    text = "content\n" + "".join(f"note {n % 2050}\n" for n in range(2100))
    options = "--subject", "ann", "--source", "user_message", "--trusted"
    dry = bring(text, *options, "--dry-run")
    assert bring.stored() == []
    real = bring(text, *options)
    assert real.out == summary(2050, 50, 0)
    assert dry.out == "A dry run, so nothing is stored.\n" + real.out


def test_trusted_rows_last_for_ever_unless_a_ttl_is_named(bring):
    options = "--subject", "ann", "--source", "user_message", "--trusted"
    bring("content\ntea", *options)
    result = bring("content\ncoffee", *options, "--ttl", "3 days")
    (tea,), (coffee,) = bring.stored("expires_at")
    assert (tea, (coffee - datetime.now(UTC)).days) == (None, 2)
    assert f"The first expires on {coffee:%Y-%m-%d}." in result.out


def test_other_columns_can_go_into_the_metadata_and_rows_are_embedded(bring):
    options = "--column", "Topic=metadata", "--column", "rank=ignore", "--source", "user_message"
    text = "content,Topic,rank\nLikes coffee,food,1\n"
    bring(text, *options, "--subject", "ann", "--trusted", "--embed", "tests.client_helpers:embed")
    assert bring.stored("metadata") == [({"Topic": "food"},)]
    assert bring.db.admin.call("missing_embeddings", tenant="acme") == []


def test_embeddings_in_the_file_need_their_models_name(bring):
    bring.db.admin.call("alter_tenant", "acme", dimensions=2, model="ours")
    text = 'subject,content,source,embedding\nann,tea,user_message,"[3, 4]"\n'
    assert "Name its model with --model" in bring(text).status
    assert "theirs" in bring(text, "--model", "theirs").status
    bring(text, "--model", "ours", "--trusted")
    agent = bring.db.login("agent")
    (found,) = agent.call("recall", embedding=[1.0, 0.0], tenant="acme", subject="ann")
    assert found.similarity == pytest.approx(0.6)


def test_the_mcp_reference_servers_graph(bring):
    bring((SAMPLES / "mcp-memory.jsonl").read_text(), "--subject", "me", "--trusted")
    assert bring.stored("content, source") == [
        ("Ann Lee (person): Speaks Welsh", "model_output"),
        ("Ann Lee (person): Likes tea", "model_output"),
        ("Acme (company)", "model_output"),
        ("Ann Lee works at Acme", "model_output"),
    ]
    agent = bring.db.login("agent")
    found = agent.call("recall", "where does Ann work?", tenant="acme", subject="me")
    assert found[0].metadata == {"from": "Ann_Lee", "relation": "works_at", "to": "Acme"}


def test_mem0s_export_from_either_of_its_sdks(bring):
    export = json.loads((SAMPLES / "mem0.json").read_text())
    result = bring(json.dumps(export | {"next": "page 2"}))
    assert "one page of several" in result.err
    assert bring.stored("subject, content, session, source, trusted, metadata") == [
        ("ann", "Likes tea", "chat-1", "model_output", False, {"topic": "food"}),
        ("bob", "Plays chess", None, "model_output", False, {"categories": ["hobbies"]}),
    ]
    tea, chess = bring.stored("created_at, expires_at, written_by")
    assert tea[1:] == (datetime(2999, 4, 2, tzinfo=UTC), "bot")
    assert chess[0] == datetime(2026, 3, 2, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("2026/3/4", "2026-03-04"),
        ("04.04.2026", "2026-04-04"),
        ("3/25/2026 5:30 PM", "2026-03-25 5:30 PM"),
        ("Wed, 04 Mar 2026 17:30:00 +0100", "2026-03-04 17:30:00 +0100"),
        ("March 4, 2026", "2026-03-04"),
        ("4-Sept-26", "2026-09-04"),
        ("1772645400", "2026-03-04T17:30:00+00:00"),
        ("1772645400000", "2026-03-04T17:30:00+00:00"),
    ],
)
def test_times_with_one_reading(text, iso):
    assert to_iso(text, None) == iso


@pytest.mark.parametrize("text", ["25/03/26", "31/02/2026", "03/2026", "yesterday", "4 Mars 2026"])
def test_times_with_none_or_several(text):
    with pytest.raises(ValueError, match=r"is not|could be"):
        to_iso(text, None)
