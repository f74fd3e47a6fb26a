"""The review page's answers, timed over HTTP."""

import re
from datetime import UTC, datetime
from functools import partial

import httpx

from bench.review.measures import Figures, typical
from harness import Database
from tests.client_helpers import review_server

SEARCHES = {
    "everything": "",
    "a rare word": "words=volcano",
    "a word in 1%": "words=water",
    "a word in half of all": "words=of",
    "two common words that seldom meet": "words=person+genus",
    "a rare phrase of common words": "words=of-the",
    "punctuation alone, which has no index": "words=$$",
    "a word that none has": "words=zzyzx",
    "a subject": "subject=user-7",
    "a subject and a word": "subject=user-7&words=the",
    "a session": "session=chat-1234",
    "a source": "source=web_page",
    "a state": "state=held",
    "a state that none has": "state=quarantined",
    "a writer of the oldest tenth": "writer=early_agent",
    "that writer and a common word": "writer=early_agent&words=of",
    "a day and a source": f"day={datetime.now(UTC):%F}&source=user_message",
    "a day without any": "day=2020-01-01&source=user_message",
}


def responses(db: Database) -> Figures:
    environment = db.cluster.environment(db.name, "reviewer")
    with review_server(environment) as address, httpx.Client(trust_env=False) as client:
        home = str(client.get(address, follow_redirects=True).url)

        def get(path: str) -> str:
            return client.get(home + path).raise_for_status().text

        for label, filters in SEARCHES.items():
            path = f"search?tenant=acme&{filters}"
            (found,) = re.findall(r"Found ([\w, ]+) memor", get(path)) or ["0"]
            yield f"search for {label}: {found}", typical(partial(get, path))
        for name, more in ("queue", ""), ("subject", "&subject=user-7"), ("activity", ""):
            yield f"the {name} page", typical(partial(get, f"{name}?tenant=acme{more}"), 5)
