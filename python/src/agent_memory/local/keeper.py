"""The process that runs a store's server for as long as any process uses the store.

It is run as a script, with the standard library alone. Its arguments are the store's path, which
is there for `ps` to show, a descriptor of the users' lock file, and the arguments of
`subprocess.run` for the server, as JSON.
"""

import ctypes
import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any

_PR_SET_PDEATHSIG = 1
_FAST_SHUTDOWN = signal.SIGINT
_RESTART_DELAY_SECONDS = 0.5


def _exit_when_unused(users: int) -> None:
    # The server inherited this descriptor, so the lock keeps new users out until it has stopped.
    fcntl.flock(users, fcntl.LOCK_EX)
    os._exit(0)


def _run_server(arguments: dict[str, Any]) -> int:
    """The kernel stops the server when this process ends, however it ends."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.run(
        **arguments, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(_FAST_SHUTDOWN))
    ).returncode


def main() -> None:
    _, users, arguments = sys.argv[1:]
    # A child of the first user would die with it under a host that kills whole process trees.
    if os.fork():
        return
    threading.Thread(target=_exit_when_unused, args=[int(users)], daemon=True).start()
    # A server that cannot start is reported by the waiting user. One that was killed comes back.
    if _run_server(json.loads(arguments)) > 0:
        return
    while True:
        time.sleep(_RESTART_DELAY_SECONDS)
        _run_server(json.loads(arguments))


if __name__ == "__main__":
    main()
