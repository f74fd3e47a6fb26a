"""Results that are slow to compute, kept outside the repository between runs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHE = Path(os.environ.get("AGENT_MEMORY_CACHE", "/var/tmp/agent_memory")) / "bench"


def cached_array(name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """Return the array stored under `name`, computing it the first time."""
    path = CACHE / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that an interrupted run leaves nothing half written.
        partial = path.with_suffix(f".{os.getpid()}.npy")
        np.save(partial, compute())
        partial.rename(path)
    array: NDArray[Any] = np.load(path)
    return array
