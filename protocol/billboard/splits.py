"""Algorithm Sep's public state: the initial survey, and the users' groups on each part."""

from dataclasses import dataclass

import numpy as np

from whofriends.protocol.base.isolation import Immutable, make_read_only
from whofriends.protocol.base.ragged import concatenate_ranges
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import OBJECT_DTYPE, unpack_bits
from whofriends.protocol.billboard.page import ABSENT, Page
from whofriends.protocol.billboard.parts import Parts
from whofriends.protocol.billboard.streams import use_stream

# The pivot of a group that is not split further.
NO_PIVOT = -1


@dataclass(frozen=True, eq=False)
class Survey(Immutable):
    """For each user, the `positions` in `parts.objects` to probe in step 1."""

    parts: Parts
    positions: tuple[Array, ...]

    def get_objects(self, user: int) -> Array:
        """Return the objects that `user` probes."""
        return self.parts.objects[self.positions[user]]


@use_stream("survey")
def draw_survey(
    rng: np.random.Generator, parts: Parts, user_count: int, probability: float
) -> Survey:
    """Assign each object of `parts` to each user independently with `probability`."""
    masks = (rng.random(len(parts.objects)) < probability for _ in range(user_count))
    positions = (make_read_only(np.flatnonzero(mask).astype(OBJECT_DTYPE)) for mask in masks)
    return Survey(parts, tuple(positions))


@dataclass(frozen=True, eq=False)
class SurveyResults(Immutable):
    """The posted survey, with one array entry per grade, and the thresholds for a split."""

    parts: Parts
    users: Array
    part_ids: Array
    part_indices: Array  # of the object within its part
    grades: Array
    min_group_size: float
    min_minority: float


@dataclass(frozen=True, eq=False)
class Groups(Immutable):
    """The users' groups on every part, after some splits. Group ids are unique across parts.

    A member of group g probes the object `pivots[g]` and moves to group `successors[g]` + grade.
    A final group has NO_PIVOT, and is its own successor.
    """

    survey_results: SurveyResults
    labels: Array  # [part, user]: the group, or ABSENT once the user has missed a post
    pivots: Array
    successors: Array
    # For each group that the next split creates: its part, and a mask of its ancestors' pivots.
    # Without the mask, noise or false grades could split on one object indefinitely.
    child_parts: Array
    child_used_pivots: Array

    @property
    def is_final(self) -> bool:
        """Whether no group has a pivot."""
        return not len(self.child_parts)


def create_groups(page: Page, survey: Survey, min_group_size: float, min_minority: float) -> Groups:
    """Return one group of all users on each part, with pivots chosen from the survey's `page`.

    A group is split if it has `min_group_size` users and some object has `min_minority` minority
    grades among them.
    """
    parts, part_sizes = survey.parts, np.diff(survey.parts.offsets)
    lengths = np.array([len(positions) for positions in survey.positions])
    users = np.repeat(np.arange(page.user_count, dtype=OBJECT_DTYPE), lengths)
    is_posted = (page.lengths == lengths)[users]
    positions = np.concatenate(survey.positions)[is_posted]
    bit_indices = concatenate_ranges(page.starts, lengths)[is_posted]
    all_parts = np.arange(len(parts), dtype=np.int32)
    part_ids = np.repeat(all_parts, part_sizes)[positions]
    results = SurveyResults(
        parts=parts,
        users=users[is_posted],
        part_ids=part_ids,
        part_indices=(positions - parts.offsets[part_ids]).astype(OBJECT_DTYPE),
        grades=unpack_bits(page.words, 64 * len(page.words))[bit_indices],
        min_group_size=min_group_size,
        min_minority=min_minority,
    )
    labels = np.repeat(all_parts[:, None], page.user_count, axis=1)
    used_pivots = np.zeros((len(parts), part_sizes.max()), bool)
    return _choose_pivots(results, labels, 0, all_parts, used_pivots)


def split_groups(page: Page, groups: Groups) -> Groups:
    """Return `groups` after one split.

    In `page`, each user has posted one grade per part: that of the pivot, or 0 if there is none.
    """
    part_count = len(groups.labels)
    rows, is_present = page.stack_vectors(part_count)
    grades = unpack_bits(rows, part_count).T
    has_pivot = (groups.labels != ABSENT) & (groups.pivots[groups.labels] != NO_PIVOT)
    child_labels = np.where(is_present, groups.successors[groups.labels] + grades, ABSENT)
    labels = np.ascontiguousarray(np.where(has_pivot, child_labels, groups.labels), np.int32)
    return _choose_pivots(
        groups.survey_results,
        labels,
        len(groups.pivots),
        groups.child_parts,
        groups.child_used_pivots,
    )


def _choose_pivots(
    results: SurveyResults, labels: Array, first_id: int, group_parts: Array, used_pivots: Array
) -> Groups:
    """Choose the object with the largest minority for each new group, numbered from `first_id`."""
    group_count, max_part_size = used_pivots.shape
    group_indices = labels[results.part_ids, results.users].astype(np.int64) - first_id
    bins = (group_indices * max_part_size + results.part_indices) * 2 + results.grades
    histogram = np.bincount(bins[group_indices >= 0], minlength=2 * used_pivots.size)
    votes = histogram.reshape(group_count, max_part_size, 2)
    minorities = np.where(used_pivots, 0, np.minimum(votes[..., 0], votes[..., 1]))
    group_sizes = np.bincount(labels[labels >= first_id] - first_id, minlength=group_count)
    is_divided = minorities.max(axis=1) >= results.min_minority
    parents = np.flatnonzero((group_sizes >= results.min_group_size) & is_divided)
    pivot_indices, parent_parts = minorities[parents].argmax(axis=1), group_parts[parents]

    parts, next_id = results.parts, first_id + group_count
    pivots = np.full(next_id, NO_PIVOT, OBJECT_DTYPE)
    pivots[first_id + parents] = parts.objects[parts.offsets[parent_parts] + pivot_indices]
    successors = np.arange(next_id, dtype=np.int32)
    successors[first_id + parents] = next_id + 2 * np.arange(len(parents))
    used_pivots = used_pivots[parents] | (np.arange(max_part_size) == pivot_indices[:, None])
    return Groups(
        results, labels, pivots, successors, parent_parts.repeat(2), used_pivots.repeat(2, axis=0)
    )
