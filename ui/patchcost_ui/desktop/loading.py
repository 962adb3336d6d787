"""Importing the heavy modules after the window has appeared, and keeping tasks' threads from weighing on it."""

import ctypes
import gc
import importlib
import sys
import threading
import time
from functools import cache
from typing import Any

# Two threads that enter one package's circular imports at different points can each see half of it.
_one_at_a_time = threading.Lock()
_M_ARENA_MAX = -8
SLOW_COLLECTION_S = 0.01


def load(module: str) -> Any:
    """For tasks."""
    with _one_at_a_time:
        return importlib.import_module(module)


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each keeps its peak for as long as the window is open."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


@cache
def favour_the_gui_thread() -> None:
    """Python runs one thread at a time, and a full garbage collection stops them all."""
    # A repaint calls Python dozens of times, and each call waits this long for a busy task. The wait starts anew
    # whenever the task lets go for an instant, as NumPy and SQLite do, so it must be shorter than their pace.
    sys.setswitchinterval(
        0.001 if sys.platform == "win32" else 0.00002
    )  # Windows waits in whole milliseconds
    modules, began = 0, 0.0

    def keep_collections_short(phase: str, info: dict[str, int]) -> None:
        """The collector skips what is frozen: what imports made, and what has survived a slow collection."""
        nonlocal modules, began
        if info["generation"] != 2:
            return
        if phase == "start":
            began = time.thread_time()
            if len(sys.modules) != modules:
                modules = len(sys.modules)
                gc.freeze()
        elif time.thread_time() - began > SLOW_COLLECTION_S:
            gc.freeze()

    gc.set_threshold(*gc.get_threshold()[:2], 1)  # so that little is added between two full collections
    gc.callbacks.append(keep_collections_short)


def collect_frozen_garbage() -> None:
    """For when nobody is using the window. A frozen object is freed as usual, unless it is part of a cycle."""
    gc.collect()  # the first after an import only freezes
    gc.unfreeze()
    gc.collect()
    gc.collect()  # Python puts off the next one by a share of what the last has seen, and this sees little
