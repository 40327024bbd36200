"""Public random samples of objects, and public random partitions into parts."""

from dataclasses import dataclass

import numpy as np

from whofriends.protocol.base.isolation import Immutable
from whofriends.protocol.base.jit import jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import OBJECT_DTYPE, get_bit
from whofriends.protocol.billboard.streams import use_stream


@dataclass(frozen=True, eq=False)
class Parts(Immutable):
    """One or more partitions of a set of `set_size` objects, concatenated.

    Part p is `objects[offsets[p]:offsets[p + 1]]`, and is never empty. A *position* is an index
    into `objects`. `set_indices` maps a position to the object's index in the set.
    """

    objects: Array
    set_indices: Array
    offsets: Array
    set_size: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def restore_order(self, grades: Array) -> Array:
        """Return `grades`, indexed by position, as a row per partition in the set's order."""
        rows = np.empty_like(grades).reshape(-1, self.set_size)
        np.put_along_axis(rows, self.set_indices.reshape(rows.shape), grades.reshape(rows.shape), 1)
        return rows

    def compute_majority(self, estimate: Array) -> Array:
        """Return each object's majority grade over the partitions, in the set's order.

        `estimate` is packed and indexed by position. A tie is 0.
        """
        grade_sums = np.zeros(self.set_size, np.int32)
        _sum_grades(estimate, self.set_indices, grade_sums)
        partition_count = len(self.objects) // self.set_size
        return (2 * grade_sums > partition_count).view(np.uint8)


@use_stream("partition")
def draw_parts(
    rng: np.random.Generator, objects: Array, part_count: int, repetitions: int = 1
) -> Parts:
    """Return `repetitions` independent partitions of `objects` into up to `part_count` parts.

    Each object's part is uniformly random. Parts are shuffled, and empty ones are dropped.
    """
    permutations, part_sizes = [], []
    for _ in range(repetitions):
        part_ids = rng.integers(part_count, size=len(objects))
        permutations.append(rng.permutation(len(objects)))
        part_sizes.append(np.unique(part_ids, return_counts=True)[1])
    set_indices = np.concatenate(permutations).astype(OBJECT_DTYPE)
    offsets = np.cumulative_sum(np.concatenate(part_sizes), include_initial=True)
    return Parts(objects[set_indices].astype(OBJECT_DTYPE), set_indices, offsets, len(objects))


@use_stream("sample")
def draw_sample(rng: np.random.Generator, object_count: int, sample_size: int) -> Array:
    """Return min(`sample_size`, `object_count`) distinct objects in random order."""
    sample = rng.choice(object_count, min(object_count, sample_size), replace=False)
    return sample.astype(OBJECT_DTYPE)


@jit_no_alloc
def _sum_grades(estimate: Array, set_indices: Array, grade_sums: Array) -> None:
    for position in range(len(set_indices)):
        grade_sums[set_indices[position]] += get_bit(estimate, position)
