"""Thread-local work arrays, so that a kernel call does not allocate O(population) memory."""

import threading

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE
from whofriends.protocol.base.types import Array


class _ScratchArrays(threading.local):
    _table = id_buffer = np.zeros(0, ID_DTYPE)

    def get_table(self, population: int) -> Array:
        """Return a zeroed array indexed by peer id, which the caller must zero again after use.

        After the call, `id_buffer` has at least `population + 1` elements.
        """
        if len(self._table) < population:
            self._table = np.zeros(population, ID_DTYPE)
            self.id_buffer = np.empty(population + 1, ID_DTYPE)
        return self._table


scratch = _ScratchArrays()
