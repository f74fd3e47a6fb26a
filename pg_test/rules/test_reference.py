"""docs/reference.md names just what the catalog and the source hold."""

import re

from psycopg import errors

from harness import ROOT
from rules.test_flags import FLAGGED

REFERENCE = (ROOT / "docs/reference.md").read_text()
PUBLIC = "{0}namespace = 'agent_memory'::regnamespace AND {0}name NOT LIKE '\\_%'"
DECLARATIONS = f"""
    SELECT format('%s(%s) RETURNS %s', proname, pg_get_function_arguments(oid),
                  pg_get_function_result(oid))
    FROM pg_proc WHERE {PUBLIC.format("pro")}
    UNION ALL
    SELECT format('%s %s (%s)', CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TYPE' END, relname,
                  string_agg(attname || ' ' || format_type(atttypid, NULL), ', ' ORDER BY attnum))
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
    WHERE {PUBLIC.format("rel")} AND relkind IN ('v', 'c') GROUP BY relkind, relname
"""
SHORTER = {
    r"::\w+( precision)?( with time zone)?(\[\])?": "",
    " DEFAULT ": " = ",
    "double precision": "float8",
    "timestamp with time zone": "timestamptz",
    r"agent_memory\.": "",
    '"': "",
}


def section(title):
    return re.search(rf"^## {title}\n(.*?)(^## |\Z)", REFERENCE, re.S | re.M)[1]


def first_column(title):
    return set(re.findall(r"^\| `(.+?)` \|", section(title), re.M))


def declarations(connection):
    for text in connection.column(DECLARATIONS):
        for pattern, short in SHORTER.items():
            text = re.sub(pattern, short, text)
        yield text


def test_every_function_view_and_type_is_declared_as_it_is(db):
    blocks = "".join(re.findall(r"^```\w*\n(.*?)^```", REFERENCE, re.S | re.M))
    documented = re.sub(r"\n +", " ", blocks).splitlines()
    assert sorted(documented) == sorted(declarations(db.superuser))


def test_every_setting_is_listed(db):
    settings = db.superuser.column("SELECT name FROM pg_settings WHERE name LIKE 'agent_memory.%'")
    assert first_column("Settings") == set(settings)


def found(pattern, files):
    return {name for path in ROOT.glob(files) for name in re.findall(pattern, path.read_text())}


def test_every_sqlstate_is_listed():
    names = found(r"RAISE ([a-z_]+) USING", "sql/**/*.sql") | found(r"ERRCODE_(\w+)", "src/**/*.rs")
    names.add("deadlock_detected")
    names = {name.upper().removeprefix("T_R_") for name in names}
    sqlstates = {errors.lookup(name).sqlstate for name in names}
    # Two conditions are called null_value_not_allowed, and psycopg knows only the other.
    assert first_column("Errors") == sqlstates - {"39004"} | {"22004"}


def test_every_reason_and_flag_is_listed():
    reasons = found(r'Some\("(\w+)"\)', "src/write/trust.rs")
    assert first_column("Reasons for holding") == reasons | {"imported"}
    assert first_column("Flags") == FLAGGED.keys()
