"""Python imports this in every process that a test starts, through PYTHONPATH.

These processes are short, and would spend a quarter of their time collecting garbage while they
import and exit. The `simshard` command makes the same two settings for itself.
"""

import atexit
import gc

gc.set_threshold(20_000)
atexit.register(gc.freeze)
