"""What the tests of Memory, extraction and the middleware share."""

import uuid

ANN = {"subject": "ann"}
CHAT = {"subject": "ann", "session": "chat"}


def contents(records):
    return [record.content for record in records]


def is_marked(memory, session="chat"):
    """Whether the session's writes are held. It leaves no memory behind."""
    probe = memory.remember(str(uuid.uuid4()), source="user_message", session=session, **ANN)
    if probe.trusted:
        memory.forget(probe.id, session=session, **ANN)
    return probe.held_because == "observed_session"
