import time

from .place import IN_GUEST

# Seconds. Only a failing test waits this long.
LIMIT = 120 if IN_GUEST else 40


def wait_for(condition, what="", limit=LIMIT):
    """Calls `condition` until it gives something true, and returns that."""
    deadline = time.monotonic() + limit
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {limit} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value
