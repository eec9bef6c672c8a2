"""A clock that a busy machine cannot move, for tests of what feedline does with timings."""

import threading
import time


class Clock(threading.local):
    """Each thread's time passes by a microsecond at each look, and by what it is told to spend."""

    seconds = 0.0

    def now(self):
        self.seconds += 1e-6
        return self.seconds

    def spend(self, seconds):
        self.seconds += seconds
        time.sleep(1e-4)  # The thread blocks, as in a real wait.


CLOCK = Clock()
