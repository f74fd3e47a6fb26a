"""Runs the same jobs through each driver, on several connections at once.

A job is {"transaction": bool, "statements": [[sql, params], ...]}, with $1-style parameters.
Its outcome is {"rows": the last statement's first column} or {"error": SQLSTATE}.
A cancel can arrive late and hit any statement, so a ROLLBACK is sent until it gets through.
"""

import asyncio
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import asyncpg
import psycopg
import sqlalchemy


def in_threads(client, queues):
    with ThreadPoolExecutor(len(queues)) as pool:
        return list(pool.map(client, queues))


def through_psycopg(address, queues):
    def run(connection, job):
        try:
            if job["transaction"]:
                connection.execute("BEGIN")
            for query, params in job["statements"]:
                rows = connection.execute(query, params).fetchall()
            connection.commit()
            return {"rows": [row[0] for row in rows]}
        except psycopg.Error as error:
            while True:
                with suppress(psycopg.errors.QueryCanceled):
                    connection.rollback()
                    return {"error": error.sqlstate}

    def client(jobs):
        options = {"autocommit": True, "prepare_threshold": None}
        with psycopg.connect(**address, **options, cursor_factory=psycopg.RawCursor) as connection:
            return [run(connection, job) for job in jobs]

    return in_threads(client, queues)


def through_sqlalchemy(address, queues):
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", connect_args=address | {"prepare_threshold": None}
    )

    def run(job):
        try:
            with engine.begin() as connection:
                for query, params in job["statements"]:
                    named = {f"p{number}": value for number, value in enumerate(params, 1)}
                    statement = sqlalchemy.text(re.sub(r"\$(\d)", r":p\1", query))
                    rows = connection.execute(statement, named).scalars().all()
            return {"rows": rows}
        except sqlalchemy.exc.DBAPIError as error:
            return {"error": error.orig.sqlstate}

    try:
        return in_threads(lambda jobs: [run(job) for job in jobs], queues)
    finally:
        engine.dispose()


def through_asyncpg(address, queues):
    async def run(connection, job):
        try:
            if job["transaction"]:
                await connection.execute("BEGIN")
            for query, params in job["statements"]:
                rows = await connection.fetch(query, *params)
            if job["transaction"]:
                await connection.execute("COMMIT")
            return {"rows": [row[0] for row in rows]}
        except asyncpg.PostgresError as error:
            while True:
                with suppress(asyncpg.QueryCanceledError):
                    await connection.execute("ROLLBACK")
                    return {"error": error.sqlstate}

    async def client(jobs):
        place = {key.replace("dbname", "database"): value for key, value in address.items()}
        connection = await asyncpg.connect(**place, statement_cache_size=0)
        outcomes = [await run(connection, job) for job in jobs]
        await connection.close()
        return outcomes

    async def all_clients():
        return await asyncio.gather(*map(client, queues))

    return asyncio.run(all_clients())


def through_node(address, queues):
    request = json.dumps({"address": address, "queues": queues})
    script = Path(__file__).with_name("driver.mjs")
    return json.loads(subprocess.check_output(["node", script], input=request, text=True))


DRIVERS = [through_psycopg, through_sqlalchemy, through_asyncpg, through_node]
