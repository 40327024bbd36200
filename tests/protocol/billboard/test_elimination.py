import numpy as np
import pytest

from whofriends.protocol.billboard.bits import create_bit_vector, unpack_bits
from whofriends.protocol.billboard.candidates import Candidates
from whofriends.protocol.billboard.elimination import CandidateElimination


def eliminate_by_brute_force(vectors, grades, max_mismatches):
    mismatches, probed_objects = np.zeros(len(vectors), int), []
    for object_id, grade in enumerate(grades):
        is_remaining = mismatches <= max_mismatches
        if len(set(vectors[is_remaining, object_id])) > 1:
            probed_objects.append(object_id)
            mismatches += is_remaining & (vectors[:, object_id] != grade)
    return vectors[mismatches.argmin()], probed_objects


@pytest.mark.parametrize("max_mismatches", [0, 2, 30])
@pytest.mark.parametrize("size", [7, 64, 333])
def test_elimination_matches_brute_force(max_mismatches, size):
    rng = np.random.default_rng(size)
    for _ in range(20):
        grades = rng.integers(2, size=size, dtype=np.uint8)
        vectors = grades ^ (rng.random((5, size)) < rng.random((5, 1)) / 8)
        candidates, blocks = (
            Candidates.from_matrix(vectors, np.arange(size, dtype=np.int32)),
            np.zeros(1, np.int32),
        )
        elimination = CandidateElimination(candidates, blocks, max_mismatches)
        probed_objects, objects = [], elimination.advance_scan()
        while len(objects):
            probed_objects += objects.tolist()
            objects = elimination.advance_scan(grades[objects])
        elimination.write_winners(estimate := create_bit_vector(size))
        expected_winner, expected_probes = eliminate_by_brute_force(vectors, grades, max_mismatches)
        assert probed_objects == expected_probes
        assert np.array_equal(unpack_bits(estimate, size), expected_winner)
