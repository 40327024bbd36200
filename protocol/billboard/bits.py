"""Packed bit vectors, 64 bits per word. Bit i is bit i % 64 of word i // 64."""

import numpy as np

from whofriends.protocol.base.jit import jit_inline, jit_no_alloc
from whofriends.protocol.base.popcount import count_set_bits
from whofriends.protocol.base.types import Array

WORD_DTYPE = np.dtype("<u8")
GRADE_DTYPE = np.dtype(np.uint8)
OBJECT_DTYPE = np.dtype(np.int32)
# Numba promotes uint64 combined with a signed literal to a signed or floating-point type.
UINT64_ONE = np.uint64(1)


def count_words(bit_count: int) -> int:
    """Return the number of words that hold `bit_count` bits."""
    return (bit_count + 63) // 64


def create_bit_vector(bit_count: int) -> Array:
    """Return a packed vector of `bit_count` zeros."""
    return np.zeros(count_words(bit_count), WORD_DTYPE)


def pack_bits(grades: Array) -> Array:
    """Return `grades` packed along the last axis, padded with zeros to whole words."""
    packed = np.packbits(grades, axis=-1, bitorder="little")
    padded = np.zeros((*grades.shape[:-1], 8 * count_words(grades.shape[-1])), np.uint8)
    padded[..., : packed.shape[-1]] = packed
    return padded.view(WORD_DTYPE)


def unpack_bits(words: Array, bit_count: int) -> Array:
    """Return the first `bit_count` bits along the last axis of `words`, one per byte."""
    return np.unpackbits(words.view(np.uint8), axis=-1, count=bit_count, bitorder="little")


def compute_hamming_distances(rows: Array, vector: Array) -> Array:
    """Return the Hamming distance from each of the packed `rows` to the packed `vector`."""
    distances = np.empty(len(rows), np.int32)
    _fill_distances(rows, vector, distances)
    return distances


@jit_no_alloc
def _fill_distances(rows: Array, vector: Array, distances: Array) -> None:
    for row in range(len(rows)):
        distance = 0
        for index in range(len(vector)):
            distance += count_set_bits(rows[row, index] ^ vector[index])
        distances[row] = distance


@jit_no_alloc
def store_grades(mask: Array, values: Array, indices: Array, grades: Array) -> int:
    """Write `grades` at `indices` of the packed `values`, and set those bits of `mask`.

    Return the number of bits of `mask` that were newly set.
    """
    new_count = 0
    for index in range(len(indices)):
        new_count += 1 - get_bit(mask, indices[index])
        set_bit(mask, indices[index], 1)
        set_bit(values, indices[index], grades[index])
    return new_count


@jit_inline
def get_bit(words: Array, index: int) -> int:
    """Return bit `index` of `words`."""
    return np.int64((words[index >> 6] >> np.uint64(index & 63)) & UINT64_ONE)  # type: ignore[return-value]


@jit_inline
def set_bit(words: Array, index: int, value: int) -> None:
    """Set bit `index` of `words` to `value`, which is 0 or 1."""
    word_index, shift = index >> 6, np.uint64(index & 63)
    words[word_index] = (words[word_index] & ~(UINT64_ONE << shift)) | (np.uint64(value) << shift)


@jit_inline
def count_trailing_zeros(word: np.uint64) -> int:
    """Return the index of the lowest set bit of `word`."""
    return count_set_bits(~word & (word - UINT64_ONE))


@jit_inline
def read_word(words: Array, start: int, end: int) -> np.uint64:
    """Return the first 64 or fewer bits in [`start`, `end`), which must not be empty."""
    shift, bit_count = start & 63, min(64, end - start)
    word = words[start >> 6] >> np.uint64(shift)
    if shift + bit_count > 64:
        word |= words[(start >> 6) + 1] << np.uint64(64 - shift)
    return word & (~np.uint64(0) >> np.uint64(64 - bit_count))


@jit_inline
def copy_bits(
    source: Array, source_start: int, bit_count: int, target: Array, target_start: int
) -> None:
    """Copy `bit_count` bits from `source` to `target`. The target range must be zero."""
    shift = target_start & 63
    for offset in range(0, bit_count, 64):
        word = read_word(source, source_start + offset, source_start + bit_count)
        word_index = (target_start + offset) >> 6
        target[word_index] |= word << np.uint64(shift)
        if shift + min(64, bit_count - offset) > 64:
            target[word_index + 1] |= word >> np.uint64(64 - shift)
