"""SQLAlchemy. The context ends with its transaction, so a session sets it as each one begins."""

from sqlalchemy import Connection, create_engine, event, func, select
from sqlalchemy.orm import Session, SessionTransaction, sessionmaker

memory = func.agent_memory
new_session = sessionmaker(create_engine("postgresql+psycopg://example_agent@"))


@event.listens_for(new_session, "after_begin")
def set_context(session: Session, _: SessionTransaction, connection: Connection) -> None:
    connection.execute(select(memory.set_context("example", session.info["subject"])))


with new_session(info={"subject": "edsger"}) as session:
    session.execute(select(memory.remember("Writes with a fountain pen", "user_message")))
    session.commit()

    found = memory.recall("which pen?").table_valued("content", "source")
    for row in session.execute(select(found)):
        print(f"{row.content} ({row.source})")
