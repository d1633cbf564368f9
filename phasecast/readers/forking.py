"""The conditions under which readers fork, which spares a child process the imports."""

import gc
import os
import sys

CAN_FORK = sys.platform == "linux"  # on macOS, system libraries crash in a forked process

# A child must not finalize its parent's garbage, whose native threads it does not have.
os.register_at_fork(after_in_child=gc.freeze)
