"""The values that peers passed to `peer.record`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.types import Array
from whofriends.sim.results.percentiles import compute_prefix_percentiles

_PERCENTS = {"p50": 50, "p90": 90, "p99": 99}


class RecordSeries(NamedTuple):
    """All values recorded under one name, as columns."""

    times_ms: Array
    peers: PeerIds
    values: Array


def sort_records(triples: Sequence[float]) -> RecordSeries:
    """Return flat (time, peer, value) `triples`, sorted by time and peer as on every engine."""
    times, peers, values = np.asarray(triples).reshape(-1, 3).T
    times, peers = times.astype(np.int64), peers.astype(ID_DTYPE)
    order = (times * (int(peers.max(initial=0)) + 1) + peers).argsort(kind="stable")
    return RecordSeries(times[order], peers[order], values[order])


def summarise_records(
    records: Mapping[str, RecordSeries], honest: Array, group_masks: Mapping[str, Array]
) -> dict[str, Any]:
    """Return `records.NAME` and `covered.records.NAME` over the peers in the mask `honest`.

    Each of `group_masks` gets the same, prefixed by its key. Percentiles interpolate linearly.
    """
    metrics: dict[str, Any] = {}
    for prefix, name, (_, peers, values) in _split_records(records, honest, group_masks):
        with np.errstate(invalid="ignore"):  # infinite values
            percentiles = np.percentile(values, list(_PERCENTS.values()))
        metrics[f"{prefix}records.{name}"] = {
            "count": len(values),
            "mean": values.mean(),
            "min": values.min(),
            "max": values.max(),
            **dict(zip(_PERCENTS, percentiles, strict=True)),
        }
        metrics[f"{prefix}covered.records.{name}"] = np.count_nonzero(np.bincount(peers))
    return metrics


def accumulate_records(
    records: Mapping[str, RecordSeries],
    honest: Array,
    group_masks: Mapping[str, Array],
    times_ms: Array,
) -> dict[str, Array]:
    """Return timeline columns: the count, mean and percentiles of the values up to `times_ms`."""
    columns: dict[str, Array] = {}
    for prefix, name, series in _split_records(records, honest, group_masks):
        counts = series.times_ms.searchsorted(times_ms, "right")
        with np.errstate(invalid="ignore"):  # NaN before the first value
            means = np.append(0, series.values.cumsum())[counts] / counts
        percentiles = compute_prefix_percentiles(series.values, counts, list(_PERCENTS.values()))
        statistics = {"count": counts, "mean": means}
        statistics |= dict(zip(_PERCENTS, percentiles.T, strict=True))
        columns |= {f"{prefix}records.{name}.{key}": item for key, item in statistics.items()}
    return columns


def _split_records(
    records: Mapping[str, RecordSeries], honest: Array, group_masks: Mapping[str, Array]
) -> Iterator[tuple[str, str, RecordSeries]]:
    """Yield (prefix, name, honest peers' values) for all peers and each group, unless empty."""
    for prefix, mask in {"": honest, **group_masks}.items():
        is_included = mask & honest
        for name, series in records.items():
            rows = slice(None) if is_included.all() else is_included[series.peers]
            subset = RecordSeries(*(column[rows] for column in series))
            if len(subset.values):
                yield prefix, name, subset
