"""How long the review page takes with 100,000 held memories."""

import shutil
import statistics
import time

import httpx
from playwright.sync_api import sync_playwright

from bench.wordnet import glosses
from harness import Cluster
from tests.client_helpers import review_server

HELD, LOADS = 100_000, 30
REMEMBER = """
SELECT count(*) FROM unnest(%s::text[]) AS gloss, agent_memory.remember(
    gloss, 'web_page', 'https://example.com', tenant => 'acme', subject => %s)"""


def run(cluster: Cluster) -> None:
    db = cluster.create_database()
    agent, (texts, _) = db.login("agent", db.tenant()), glosses(HELD)
    for user in range(10):
        agent.execute(REMEMBER, [texts[user::10], f"user{user}"])
    db.superuser.execute("VACUUM ANALYZE")

    environment = cluster.environment(db.name, db.role("reviewer"))
    with (
        review_server(environment) as address,
        httpx.Client(trust_env=False) as client,
        sync_playwright() as playwright,
    ):
        home = client.get(address, follow_redirects=True)
        assert f"{HELD:,}" in home.text
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        print("| page | response, median ms | loaded in Chromium, median | slowest |")
        print("|---|---|---|---|")
        for name, path in ("queue", "queue?tenant=acme"), ("tenants", ""):
            url, responses, loads = f"{home.url}{path}", [], []
            for _load in range(LOADS):
                start = time.perf_counter()
                client.get(url).raise_for_status()
                responses.append((time.perf_counter() - start) * 1000)
                page.goto(url)
                loads.append(
                    page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")
                )
            figures = statistics.median(responses), statistics.median(loads), max(loads)
            print(f"| {name} |", " | ".join(f"{figure:.0f}" for figure in figures), "|")
    db.drop()
