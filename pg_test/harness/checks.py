"""Assertions about errors and about things that happen in the background."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import psycopg

T = TypeVar("T")


@contextmanager
def raises(sqlstate: str, match: str = "", *, hint: str | None = "") -> Iterator[None]:
    """Expects an error with this SQLSTATE (or class, such as "22") and with a hint.

    `match` and `hint` are patterns to search for. `hint=None` is for PostgreSQL's own errors,
    which often have none.
    """
    try:
        yield
    except psycopg.Error as error:
        found = f"{error.sqlstate}: {error}"
        assert (error.sqlstate or "").startswith(sqlstate), f"expected {sqlstate}, got {found}"
        assert re.search(match, error.diag.message_primary or ""), f"no {match!r} in {found}"
        if hint is not None:
            assert error.diag.message_hint, f"no hint in {found}"
            assert re.search(hint, error.diag.message_hint), f"no hint {hint!r} in {found}"
    else:
        raise AssertionError(f"expected SQLSTATE {sqlstate}, but nothing failed")


def wait_until(condition: Callable[[], T], timeout: float = 30) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition was still {result!r} after {timeout} s")
        time.sleep(0.02)
    return result


def soak(quick: T, full: T) -> T:
    """How much work a test marked `soak` does: `full` under `make soak`."""
    return full if os.environ.get("SOAK") else quick
