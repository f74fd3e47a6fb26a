"""Memory for the OpenAI Agents SDK. Needs openai-agents, and OPENAI_API_KEY to run as a script."""

import asyncio
import uuid
from typing import Any

from agents import Agent, RunConfig, Runner, Session, SQLiteSession
from agents.run import CallModelData, ModelInputData

from agent_memory import AsyncMemory


async def reply(agent: Agent, memory: AsyncMemory, user: str, session: Session, text: str) -> str:
    context: dict[str, Any] = {"subject": user, "session": session.session_id}
    block = await memory.prompt_block(text, **context)
    # Only this text is known to be the user's. An agent that is a tool gets its task in that role.
    await memory.add(text, wait=False, **context)

    async def before_model(call: CallModelData[Any]) -> ModelInputData:
        items = list(call.model_data.input)
        # The database marks the session if a tool's result is among them.
        await memory.add([item for item in items if item.get("role") != "user"], **context)
        users = [at for at, item in enumerate(items) if item.get("role") == "user"]
        if block and users:
            # In this request alone: the session does not keep it.
            items.insert(users[-1], {"role": "user", "content": block})
        return ModelInputData(items, call.model_data.instructions)

    config = RunConfig(call_model_input_filter=before_model)
    return str((await Runner.run(agent, text, session=session, run_config=config)).final_output)


async def main() -> None:
    agent = Agent(name="Assistant")
    async with AsyncMemory.local("./memory") as memory:
        for text in "I am allergic to peanuts.", "Can I eat satay, or am I allergic?":
            print(await reply(agent, memory, "ann", SQLiteSession(str(uuid.uuid4())), text))


if __name__ == "__main__":
    asyncio.run(main())
