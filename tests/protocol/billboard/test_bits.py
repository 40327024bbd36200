import numpy as np
import pytest

from whofriends.protocol.billboard.bits import (
    compute_hamming_distances,
    create_bit_vector,
    pack_bits,
    store_grades,
    unpack_bits,
)


@pytest.mark.parametrize("length", [0, 1, 63, 64, 65, 200])
def test_packing_preserves_grades_and_distances(length):
    grades = np.random.default_rng(length).integers(2, size=(9, length), dtype=np.uint8)
    rows, expected_distances = pack_bits(grades), (grades != grades[0]).sum(axis=1)
    assert np.array_equal(unpack_bits(rows, length), grades)
    assert np.array_equal(compute_hamming_distances(rows, pack_bits(grades[0])), expected_distances)


def test_store_grades_overwrites_a_repeated_index_and_counts_it_once():
    mask, values = create_bit_vector(70), create_bit_vector(70)
    assert store_grades(mask, values, np.int32([3, 69, 3]), np.uint8([1, 1, 0])) == 2
    assert np.flatnonzero(unpack_bits(mask, 70)).tolist() == [3, 69]
    assert np.flatnonzero(unpack_bits(values, 70)).tolist() == [69]
