"""Type aliases and sentinels that every layer shares."""

from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
# A time in milliseconds that is later than the end of any run.
NEVER = 1 << 62
