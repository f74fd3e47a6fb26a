"""Words are found however they are typed, and an exact spelling outranks a loose one."""

import pytest

from harness.database import unique_name
from rules.callers import Tenant, contents

# The right memory is written first, so that a tie, which the later one wins, fails.
FIRST_OF = [
    ("10.0.1.2", ["The printer is 10.0.1.2", "The router is 10.0.2.1"]),
    ("10.1.0.1", ["The printer is 10.1.0.1", "The router is 10.1.1.0.1"]),
    ("3.11", ["Uses Python 3.11 for billing", "Has 3 kids aged 11"]),
    ("3.11", ["Uses Python 3.11.4 for billing", "Has 3 kids aged 11", "Room 311"]),
    ("2027-03-04", ["Dentist on 2027-03-04", "Plumber on 2027-04-03"]),
    ("C++", ["Writes firmware in C++", "Writes games in C#", "Takes vitamin C"]),
    ("c#", ["Writes games in C#", "Writes firmware in C++", "Takes vitamin C"]),
    ("C", ["Takes vitamin C", "Writes firmware in C++", "Writes games in C#"]),
    ("who works in IT", ["Works in IT on the second floor", "Works in HR"]),
    ("lives in the US", ["Lives in the US for now", "Lives near us"]),
    ("what does Will like", ["Will likes jazz", "Ann likes tea", "Will you like it"]),
    ("Will's birthday", ["The birthday of Will is in May", "Ann's birthday"]),
    ("cafe", ["Met at the cafe", "Met at the café"]),
    ("café", ["Met at the café", "Met at the cafe"]),
    ("habitación", ["Una habitación", "Una habitacion"]),
    ("habitacion", ["Una habitacion", "Una habitación"]),
    ("wifi", ["Office wifi", "Office Wi-Fi"]),
    ("Wi-Fi", ["Office Wi-Fi", "Office wifi"]),
    ("postgres", ["Runs Postgres", "Runs PostgreSQL"]),
    ("timeout", ["Saw a timeout", "Saw a TimeoutError"]),
    ("👍", ["Said 👍", "Said 👍🏽"]),
]

FOUND_BY = {
    "Flew to İzmir": ["izmir", "IZMIR", "İZMİR"],
    "Kırmızı bir araba": ["KIRMIZI", "kirmizi"],
    "Meet at the café": ["cafe", "cafes"],
    "Una habitación doble": ["habitacion"],
    "Born in Đà Nẵng": ["da nang"],
    "Moved to Łódź from Tromsø": ["lodz", "tromso"],
    "Lives in Zurich": ["Zürich"],
    "Ζει στην Αθήνα": ["αθηνα"],
    "Купил за́мок": ["замок"],
    "كَتَبَ مُحَمَّدٌ": ["محمد", "كتب"],
    "يسكن في القاهرة": ["القَاهِرَة"],
    "שָׁלוֹם עֲלֵיכֶם": ["שלום"],
    "Got a ConnectionTimeoutError": ["connection timeout", "connectiontimeouterror"],
    "The retry limit was hit": ["RetryLimit", "retry_limit"],
    "The Wi-Fi is slow": ["wifi", "WiFi"],
    "Reads email daily": ["e-mail"],
    "Call 555-0142": ["5550142"],
    "Fax 7770199": ["777-0199"],
    "Paid 12,500 for it": ["12500"],
    "Ticket ZQ4471": ["4471", "zq-4471"],
    "Runs PostgreSQL": ["postgres"],
    "deploys with kubernetes": ["kuber"],
    "Got the job 🎉": ["🎉"],
    "Loves it❤️": ["❤"],
    "From 🇩🇪": ["🇩🇪"],
}


@pytest.fixture(scope="module")
def tenant(module_db):
    return Tenant(module_db)


@pytest.fixture(scope="module")
def reader(tenant):
    for text in FOUND_BY:
        tenant.agent.remember(text)
    return tenant.agent


@pytest.mark.parametrize(("query", "texts"), FIRST_OF)
def test_the_closest_spelling_comes_first(tenant, query, texts):
    agent = tenant.agent.at(subject=unique_name("user"))
    for text in texts:
        agent.remember(text)
    found = agent.recall(query)
    assert found[0].content == texts[0]
    assert all(found[0].score > other.score for other in found[1:])


@pytest.mark.parametrize(
    ("query", "text"), [(query, text) for text, queries in FOUND_BY.items() for query in queries]
)
def test_a_loose_spelling_finds_its_memory(reader, query, text):
    assert contents(reader.recall(query)) == [text]


@pytest.mark.parametrize("query", ["🇩🇰", "🎂", "post", "postgraduate", "5550143"])
def test_a_different_word_does_not(reader, query):
    assert reader.recall(query) == []


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("Allergie", "Hat eine Erdnussallergie"),
        ("Allergien", "Hat eine Erdnussallergie"),
        ("Erdnuss", "Hat eine Erdnussallergie"),
        ("Arzt", "Geht zum Zahnarzt"),
        ("Zahn", "Geht zum Zahnarzt"),
        ("Versicherung", "Die Krankenversicherungskarte fehlt"),
    ],
)
def test_german_compounds_are_found_by_their_parts(module_db, query, text):
    agent = Tenant(module_db, unique_name("tenant"), language="german").agent
    agent.remember(text)
    agent.remember("Wohnt in Berlin")
    assert contents(agent.recall(query)) == [text]


@pytest.mark.parametrize("by_vector", [False, True])
def test_a_rare_code_outweighs_length_and_embeddings(agent, by_vector):
    long = agent.remember(
        " ".join(f"Minutes item{n}." for n in range(400)) + " The order was ZQ4471.",
        embedding=[0, 1, 5],
    )
    for number in range(40):
        agent.remember(f"Order AB{1000 + number} shipped", embedding=[400, number, 0])
    agent.fill(400)
    found = agent.recall("order ZQ4471", embedding=[1, 0, 0] if by_vector else None)
    assert found[0].id == long.id
