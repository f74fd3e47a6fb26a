"""asyncpg with a pool. Each call names its context, so any connection will do."""

import asyncio

import asyncpg


async def main() -> None:
    async with asyncpg.create_pool(user="example_agent", min_size=1) as pool:
        await pool.execute(
            "SELECT agent_memory.remember($1, 'user_message', tenant => 'example', subject => $2)",
            "Prefers a window seat",
            "grace",
        )
        for subject in "grace", "linus":
            rows = await pool.fetch(
                "SELECT content FROM agent_memory.recall($1, tenant => 'example', subject => $2)",
                "which seat?",
                subject,
            )
            print(subject, [row["content"] for row in rows])


asyncio.run(main())
