"""The metrics of a grades world: errors, probes, rounds and billboard traffic."""

from whofriends.protocol.base.types import Array
from whofriends.sim.worlds.base import PeerMasks, Score
from whofriends.sim.worlds.grades.billboard import TRAFFIC_COUNTERS

STEP_PROBES_PREFIX = "probes in step "


def compute_score(
    errors: Array,
    is_prevalent: Array,
    masks: PeerMasks,
    counters: dict[str, Array],
    object_count: int,
) -> Score:
    """Return the score for each user's `errors` and `counters`.

    The paper's guarantees cover honest prevalent users, so most metrics cover those of them who
    are online. Such a metric is None if there is no such user.
    """
    is_scored = masks.scored & is_prevalent
    distinct, charged = counters["distinct"], counters["charged"]
    has_scored = bool(is_scored.any())
    max_distinct = int(distinct[is_scored].max(initial=0))
    metrics = {
        "accuracy.max_errors": int(errors[is_scored].max()) if has_scored else None,
        "accuracy.mean_errors": float(errors[is_scored].mean()) if has_scored else None,
        "accuracy.scored": int(is_scored.sum()),
        "probes.max_share": max_distinct / object_count if has_scored else None,
        "probes.mean_share": (
            float(distinct[is_scored].mean()) / object_count if has_scored else None
        ),
        "probes.max_distinct": max_distinct if has_scored else None,
        "probes.max_charged": int(charged[is_scored].max()) if has_scored else None,
        "probes.max_share_of_all": int(distinct[masks.honest].max(initial=0)) / object_count,
        "probes.rounds": _count_rounds(counters, masks.honest),
        "board.steps": int(counters["reads"].max()),
        **{f"board.{name}": int(counters[name].sum()) for name in TRAFFIC_COUNTERS},
    }
    columns = {
        "errors": errors,
        "probes": distinct.copy(),
        "charged_probes": charged.copy(),
        "scored": is_scored,
    }
    return Score(metrics, columns)


def _count_rounds(counters: dict[str, Array], is_honest: Array) -> int:
    """A user probes once per round, so a step takes as many rounds as any user has probes in it."""
    steps = (counts for name, counts in counters.items() if name.startswith(STEP_PROBES_PREFIX))
    return sum(int(counts[is_honest].max(initial=0)) for counts in steps)
