"""Importing large libraries, which is most of the wait in a short command."""

import atexit
import gc
import sys
from importlib import import_module


def import_large(module: str) -> None:
    """Import it with the garbage collector paused, since the many objects that it makes last as long as the process.

    In a process that has frozen its objects, as the command's has, these stay frozen too, so that later collections
    skip them.
    """
    if module in sys.modules:
        return
    stays_frozen, was_enabled = gc.get_freeze_count() > 0, gc.isenabled()
    gc.disable()
    try:
        import_module(module)
    finally:
        gc.freeze()
        if not stays_frozen:
            gc.unfreeze()  # into the oldest generation, with no collection on the way
        elif "triton" in sys.modules:  # part of torch for CUDA, which prints any object of its own left at exit
            atexit.register(gc.unfreeze)
        if was_enabled:
            gc.enable()
