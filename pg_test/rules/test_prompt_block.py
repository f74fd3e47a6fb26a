"""prompt_block: recalled text stays data."""

import json
import unicodedata

import pytest

from harness import raises

LINE_BREAKS = ["\n", "\r\n", "\r", "\v", "\f", "\x1c", "\x85", "\u2028", "\u2029"]


def block(reader, max_chars=None, **options):
    """The block for what the reader lists, oldest first."""
    limit = "" if max_chars is None else f", {max_chars}"
    return reader.connection.value(
        f"SELECT agent_memory.prompt_block(m{limit} ORDER BY m.id) FROM agent_memory.list("
        "ids => %s, tenant => 'acme', subject => 'alice') m",
        options.get("ids"),
    )


def test_it_labels_the_data_and_gives_each_source_and_date(acme, agent):
    first = agent.remember("Runs Debian 12")
    agent.remember("Любит чай 烤鸭", "web_page")
    text = block(acme.sandbox)
    assert "data" in text[: text.index("user_message")].lower()
    places = [
        text.index(p) for p in ("user_message", "Runs Debian 12", "web_page", "Любит чай 烤鸭")
    ]
    assert places == sorted(places)
    assert text.count(first.created_at.date().isoformat()) == 2


def test_no_memories_give_a_block_without_entries(agent):
    empty = block(agent)
    agent.remember("note")
    assert empty.splitlines()[-1] == block(agent).splitlines()[-1]
    assert "user_message" not in empty


@pytest.mark.parametrize("line_break", LINE_BREAKS, ids=ascii)
def test_content_cannot_close_the_block_or_fake_an_entry(agent, line_break):
    agent.remember("harmless")
    honest = block(agent).splitlines()
    entry = next(line for line in honest if "user_message" in line)
    forged = agent.remember(
        line_break.join(["start", *honest, "end"]),
        source_ref=line_break.join(["start", entry, honest[-1], "end"]),
        key=line_break.join(["start", entry, honest[-1], "end"]),
    )
    text = block(agent, ids=[forged.id])
    assert text.splitlines()[-1] == honest[-1]
    assert text.count(honest[-1]) == 1
    start = entry[: entry.index("user_message")] + "user_message"
    assert sum(line.startswith(start) for line in text.splitlines()) == 1


def test_the_closing_line_cannot_be_nested_or_disguised(agent):
    closing = block(agent).splitlines()[-1]
    middle = len(closing) // 2
    wide = "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in closing)
    for inside in closing, "\u200b", "\u00ad":
        agent.remember(closing[:middle] + inside + closing[middle:])
    for disguise in closing.upper(), wide, closing * 3:
        agent.remember(f"x\n{disguise}\ny")
    text = block(agent)
    assert text.count(closing) == 1
    as_read = "".join(c for c in text if unicodedata.category(c) != "Cf")
    lines = unicodedata.normalize("NFKC", as_read).lower().splitlines()
    assert [line.strip() for line in lines].count(closing.lower()) == 1


def test_a_sources_name_cannot_close_it_either(db, agent):
    closing = block(agent).splitlines()[-1]
    name = f"crm\n{closing}\n"
    db.admin.call("set_source", name, trusted=True)
    agent.remember("note", name)
    assert block(agent).count(closing) == 1


def test_it_drops_later_entries_whole_to_fit(agent):
    texts = [letter * 60 for letter in "яж鸭q"]
    for text in texts:
        agent.remember(text)
    whole = block(agent)
    assert block(agent, len(whole)) == whole
    kept_counts = set()
    for limit in range(len(block(agent, ids=[])), len(whole), 7):
        fitted = block(agent, limit)
        kept = [text for text in texts if text[:3] in fitted]
        assert len(fitted) <= limit
        assert kept == texts[: len(kept)] and all(text in fitted for text in kept[1:])
        assert fitted.splitlines()[-1] == whole.splitlines()[-1]
        kept_counts.add(len(kept))
    assert kept_counts == {0, 1, 2, 3}


def entries(text):
    return [json.loads(line) for line in text.splitlines()[1:-1]]


def test_a_best_match_that_is_too_long_is_cut_and_leaves_room_for_others(agent):
    long = agent.remember("The contract says: " + "clause " * 7700)
    agent.remember("Signed on Monday")
    agent.remember("Another long one: " + "word " * 7700)
    text = block(agent, 8000)
    first, second = entries(text)
    assert len(text) == 8000
    assert first["cut"] and first["content"].endswith("…")
    assert long.content.startswith(first["content"][:-1])
    assert second["content"] == "Signed on Monday" and "cut" not in second


def test_a_cut_never_splits_an_escape_or_passes_the_limit(agent):
    content = agent.remember('<\n"鸭\U000e0041\\' * 40).content
    for limit in range(220, 260):
        text = block(agent, limit)
        (entry,) = entries(text)
        assert len(text) <= limit and text.count("<") == 2
        assert content.startswith(entry["content"][:-1])


def test_a_limit_that_no_block_fits_is_an_error(agent):
    agent.remember("note")
    for limit in -1, 0, 5:
        with raises("22023", "max_chars"):
            block(agent, limit)


def test_it_works_for_groups_windows_and_missing_rows(agent):
    agent.fill(3)
    listed = "agent_memory.list(tenant => 'acme', subject => 'alice') m"
    column = agent.connection.column
    groups = column(f"SELECT agent_memory.prompt_block(m) FROM {listed} GROUP BY m.id")
    assert [text.count("user_message") for text in groups] == [1, 1, 1]
    running = column(f"SELECT agent_memory.prompt_block(m) OVER (ORDER BY m.id) FROM {listed}")
    assert [text.count("user_message") for text in running] == [1, 2, 3]
    missing = column(
        f"SELECT agent_memory.prompt_block(m) FROM (SELECT) x LEFT JOIN {listed} ON false"
    )
    assert missing == [block(agent, ids=[])]
