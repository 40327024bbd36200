"""Types, ids, random streams and JIT support that every other package uses."""

import time

# Precedes the import of any kernel or constant. A source file that changed later may differ from
# the module in memory.
IMPORT_TIME_NS = time.time_ns()
