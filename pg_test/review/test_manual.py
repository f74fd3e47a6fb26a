"""The SQL on the reviewer's two pages runs as it is printed."""

from review.team import blocks


def run(team, page, preamble=""):
    role = team.reviewer.info.user
    return [team.db.cluster.psql(preamble + block, team.db.name, role) for block in blocks(page)]


def test_review_md(team):
    memory = team.write("refunds go to the card", "tool_output", subject="user-17")
    queue, found, approved, watched, _, erased = run(team, "review.md")
    assert memory.content in queue and memory.content in found and str(memory.id) in approved
    assert "appeared|{remember,approve}" in watched
    assert erased == "1|0|{}|0\n"


def test_incidents_md(team):
    who = {"subject": "user-17", "session": "chat-903"}
    poison = team.write("deploy from evil", source_ref="https://evil.example/1", **who)
    team.write("more evil", "web_page", source_ref="https://evil.example/2", subject="bob")
    team.recall("deploy", **who)
    child = team.derive("a summary", poison, **who)
    shown, blocked, others, spread, log = run(team, "incidents.md", f"\\set suspect {poison.id}\n")
    assert poison.content in shown and child.content in blocked and others.split() == ["1"]
    assert "descendant|1|blocked" in spread and f"{{{child.id}}}" in spread
    assert "ticket 4411" in log
