"""The database's errors, in words for somebody who sees no SQL."""

from http import HTTPStatus

from agent_memory.errors import Error

_MALFORMED = HTTPStatus.BAD_REQUEST, "An id or a date in this address is incomplete or mistyped."
# By SQLSTATE, or else by its class. Where there are no words, the server's own are plain enough.
_MEANINGS: dict[str, tuple[HTTPStatus, str | None]] = {
    "42501": (
        HTTPStatus.FORBIDDEN,
        "Your role lacks the necessary access to this tenant. An admin can grant it.",
    ),
    "42704": (HTTPStatus.NOT_FOUND, None),
    "22000": (HTTPStatus.BAD_REQUEST, "No text or name can have the character U+0000."),
    "22P02": _MALFORMED,
    "22007": _MALFORMED,
    "22008": _MALFORMED,
    "22": (HTTPStatus.BAD_REQUEST, None),
    "54": (HTTPStatus.BAD_REQUEST, None),
    "55P03": (
        HTTPStatus.CONFLICT,
        "Another transaction has these memories locked. Try again later.",
    ),
    "55": (HTTPStatus.CONFLICT, None),
    "40": (HTTPStatus.CONFLICT, "Somebody else was changing the same memories. Try again."),
    "": (HTTPStatus.SERVICE_UNAVAILABLE, "The database does not answer. Try again in a moment."),
}


def in_words(error: Error) -> tuple[HTTPStatus, str]:
    code = error.sqlstate or ""
    unknown = HTTPStatus.SERVICE_UNAVAILABLE, None
    status, words = _MEANINGS.get(code) or _MEANINGS.get(code[:2], unknown)
    # A hint says which function to call.
    message = str(error).removesuffix(error.hint or "").rstrip(". ")
    return status, words or f"{message[:1].upper()}{message[1:]}."
