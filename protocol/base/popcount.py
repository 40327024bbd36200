"""The number of set bits in a word, for kernels."""

import numpy as np

from whofriends.protocol.base.jit import jit_inline


@jit_inline
def count_set_bits(word: np.uint64) -> int:
    """Return the number of set bits in `word`. LLVM compiles this form to a popcount."""
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    pair_mask = np.uint64(0x3333333333333333)
    word = (word & pair_mask) + ((word >> np.uint64(2)) & pair_mask)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[return-value]
