"""Every public function through three drivers, with their encoding and decoding in the time."""

import asyncio
import json
import subprocess
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median

import asyncpg
import psycopg

from bench.speed.calls import Call, calls
from bench.speed.results import Figure, Result
from bench.speed.run import Run
from bench.speed.store import WHOLE
from bench.speed.timing import seconds_for
from harness import Database

PUBLIC_FUNCTIONS = r"""
SELECT proname FROM pg_proc
WHERE pronamespace = 'agent_memory'::regnamespace AND proname NOT LIKE '\_%'"""


def _psycopg(database: Database, call: Call) -> list[float]:
    with database.connect(call.role, cursor_factory=psycopg.RawCursor) as connection:
        if call.prelude:
            connection.execute(f"BEGIN; {call.prelude}")
        return [seconds_for(partial(connection.rows, call.statement, *row)) for row in call.rows]


def _asyncpg(database: Database, call: Call) -> list[float]:
    async def repeat() -> list[float]:
        host, seconds = database.cluster.host, []
        connection = await asyncpg.connect(host=host, database=database.name, user=call.role)
        if call.prelude:
            await connection.execute(f"BEGIN; {call.prelude}")
        for row in call.rows:
            start = time.perf_counter()
            await connection.fetch(call.statement, *row)
            seconds.append(time.perf_counter() - start)
        await connection.close()
        return seconds

    return asyncio.run(repeat())


def _node(database: Database, call: Call) -> list[float]:
    output = subprocess.check_output(
        ["node", Path(__file__).with_name("driver.mjs")],
        input=json.dumps(asdict(call)).encode(),
        env=database.cluster.environment(database.name, call.role),
    )
    return list(json.loads(output))


DRIVERS = {"psycopg": _psycopg, "asyncpg": _asyncpg, "node-postgres": _node}


def every_function(run: Run, *corpora: str) -> Iterator[Result]:
    for corpus in corpora:
        for name, driver in DRIVERS.items():
            with run.store(corpus).scratch() as store:
                store.empty()
                store.ensure(WHOLE.tenant)
                section = f"driver {name}, {len(store.corpus.texts):,}"
                untimed = set(store.sql.column(PUBLIC_FUNCTIONS))
                print(section)
                for call in calls(store):
                    untimed -= {each for each in untimed if f".{each}(" in call.statement}
                    milliseconds = median(driver(store.database, call)) * 1000
                    yield Result(section, call.title, "ms", Figure(name, milliseconds))
                if untimed:
                    raise AssertionError(f"calls.py has no call of {', '.join(sorted(untimed))}")
