"""Top-k and quantile selection, in kernels that compile much faster than `np.sort`."""

import numpy as np

from whofriends.protocol.base.jit import jit_inline, jit_kernel
from whofriends.protocol.base.types import Array


@jit_kernel
def select_top_k(scores: Array, count: int) -> Array:
    """Return the indices of the `count` highest `scores`, in descending order of score."""
    size = len(scores)
    heap, indices = np.empty(size), np.empty(size, np.uint32)
    for index in range(size):
        heap[index], indices[index] = scores[index], index
    for root in range(size // 2 - 1, -1, -1):
        _sift_down(heap, indices, root, root, size)
    top_indices = np.empty(min(count, size), np.uint32)
    for rank in range(len(top_indices)):
        top_indices[rank] = indices[0]
        size -= 1
        _sift_down(heap, indices, size, 0, size)
    return top_indices


@jit_inline
def _sift_down(heap: Array, indices: Array, entry: int, root: int, size: int) -> None:
    """Move `entry` to `root` and restore the max-heap. Unsigned indices skip the sign check."""
    score, index = heap[entry], indices[entry]
    parent, end, one = np.uint64(root), np.uint64(size), np.uint64(1)
    while parent + parent + one < end:
        child = parent + parent + one
        if child + one < end:
            child += np.uint64(heap[child + one] > heap[child])
        if heap[child] <= score:
            break
        heap[parent], indices[parent] = heap[child], indices[child]
        parent = child
    heap[parent], indices[parent] = score, index


@jit_kernel
def compute_upper_quantile(values: Array, fraction: float) -> float:
    """Return the value that `fraction` of `values` exceed, by quickselect; 0 for no values."""
    count, pivot = len(values), 0.0
    rank, remaining = min(int(fraction * count), count - 1), np.empty(count)
    for index in range(count):
        remaining[index] = values[index]
    while count:
        pivot, greater_count, at_least_count = remaining[count // 2], 0, 0
        for index in range(count):
            greater_count += remaining[index] > pivot
            at_least_count += remaining[index] >= pivot
        if greater_count <= rank < at_least_count:
            break
        keep_greater = rank < greater_count
        rank -= 0 if keep_greater else at_least_count
        count = _filter_by_pivot(remaining[:count], pivot, keep_greater)
    return pivot


@jit_inline
def _filter_by_pivot(values: Array, pivot: float, keep_greater: bool) -> int:
    """Move the values greater than `pivot`, or else less, to the front and return their count."""
    count = 0
    for index in range(len(values)):
        value = values[np.uint64(count)] = values[index]
        count += value > pivot if keep_greater else value < pivot
    return count
