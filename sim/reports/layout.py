"""Graph layouts for the overlay figure: peers' coordinates in a square, and SVG paths for links."""

import numpy as np
import polars as pl
lazy import networkx as nx

from whofriends.protocol.base.types import Array

CANVAS_SIZE = 1000
_CENTRE, _RADIUS = CANVAS_SIZE / 2, CANVAS_SIZE * 0.47
# The fraction of the circle for the part of a large ring that is far from the sampled peers.
_COMPRESSED_FRACTION = 0.16
_MAX_FORCE_DIRECTED_PEERS = 400
# Relative SVG paths from a peer's coordinates. Round caps make the zero-length one a dot.
MARKER_SHAPES = {
    "dot": "h0",
    "cross": "m-7-7l14 14m0-14l-14 14",
    "square": "m-5-5h10v10h-10z",
    "triangle": "m0-9l8 14h-16z",
}


class GraphLayout:
    """Peers at `points`, with straight links. A peer whose coordinates are NaN is not drawn."""

    # The peer nearest to this point is selected when the page loads.
    anchor = (_CENTRE, _CENTRE)

    def __init__(self, points: Array, description: str) -> None:
        self.points = points
        self.description = description

    def format_marker_path(self, peers: Array, shape: str = "dot") -> str:
        """Return an SVG path with one of `MARKER_SHAPES` for each of `peers`."""
        points = self.points[self._filter_visible(peers)]
        return "".join(f"M{x} {y}{MARKER_SHAPES[shape]}" for x, y in _round_points(points))

    def format_link_path(self, peer: int, neighbours: Array) -> str:
        """Return an SVG path with a segment from `peer` to each of `neighbours`."""
        ((x, y),) = _round_points(self.points[[peer]])
        segments = self._format_segments(peer, self._filter_visible(neighbours))
        return "".join(f"M{x} {y}{segment}" for segment in segments)

    def _format_segments(self, peer: int, neighbours: Array) -> list[str]:
        return [f"L{x} {y}" for x, y in _round_points(self.points[neighbours])]

    def _filter_visible(self, peers: Array) -> Array:
        return peers[~np.isnan(self.points[peers, 0])]


class CircularLayout(GraphLayout):
    """Links are quadratic Bézier curves. A longer link curves closer to the centre."""

    anchor = (_CENTRE, 0.0)

    def _format_segments(self, peer: int, neighbours: Array) -> list[str]:
        start, ends = self.points[peer], self.points[neighbours]
        lengths = np.linalg.norm(ends - start, axis=1, keepdims=True) / (2 * _RADIUS)
        control_points = _CENTRE + ((start + ends) / 2 - _CENTRE) * np.maximum(0, 1 - 1.3 * lengths)
        rows = _round_points(np.hstack([control_points, ends]))
        return ["Q{} {} {} {}".format(*row) for row in rows]


def has_coordinates(peers: pl.DataFrame) -> bool:
    """Return whether `build_coordinate_layout` can position `peers`."""
    schema = peers.schema
    return any(
        all(name in schema and schema[name].is_numeric() for name in names)
        for names in (("x", "y"), ("position",))
    )


def build_coordinate_layout(
    peers: pl.DataFrame, focus_peers: Array, is_torus: bool, zoom_out: float = 1
) -> GraphLayout:
    """Return a layout whose viewport is `zoom_out` times the extent of `focus_peers`."""
    if "x" in peers and "y" in peers:
        points = peers.select("x", "y").to_numpy().astype(float)
        return _build_planar_layout(points, focus_peers, is_torus, zoom_out)
    return _build_circular_layout(peers["position"].to_numpy(), focus_peers, zoom_out)


def _build_circular_layout(positions: Array, focus_peers: Array, zoom_out: float) -> GraphLayout:
    peer_count = len(positions)
    # Ranks equal a ring's positions, and spread those of any other world over the circle.
    ranks = positions.argsort(kind="stable").argsort().astype(float)
    offsets = _unwrap_coordinates(ranks, focus_peers, peer_count)
    half_width = np.abs(offsets[focus_peers]).max() * zoom_out + 1
    if 2 * half_width >= (1 - _COMPRESSED_FRACTION) * peer_count:
        turns, description = offsets / peer_count, "Peers are in ring order."
    else:
        excess = np.log1p(np.maximum(0, np.abs(offsets) - half_width) / half_width * 10)
        turns = np.clip(offsets / half_width, -1, 1) * (1 - _COMPRESSED_FRACTION) / 2
        turns += np.sign(offsets) * excess / excess.max() * _COMPRESSED_FRACTION / 2
        description = (
            f"An arc of {2 * half_width - 1:,.0f} peers fills most of the circle; the rest of the "
            "ring is compressed at the bottom."
        )
    angles = 2 * np.pi * turns
    points = _CENTRE + _RADIUS * np.column_stack([np.sin(angles), -np.cos(angles)])
    return CircularLayout(points, description)


def _build_planar_layout(
    points: Array, focus_peers: Array, is_torus: bool, zoom_out: float
) -> GraphLayout:
    if is_torus:
        points = np.column_stack(
            [_unwrap_coordinates(axis, focus_peers, _estimate_period(axis)) for axis in points.T]
        )
    low, high = points[focus_peers].min(axis=0), points[focus_peers].max(axis=0)
    scaled = (points - (low + high) / 2) / (1.1 * zoom_out * (high - low).max() or 1)
    # A peer outside the viewport is projected onto its border, which keeps the direction.
    scaled /= np.maximum(1, 2 * np.abs(scaled).max(axis=1, keepdims=True))
    description = "Peers are at their first two coordinates, clamped to the viewport."
    return GraphLayout(_CENTRE + 2 * _RADIUS * scaled * [1, -1], description)


def build_force_directed_layout(peer_count: int, sampled_peers: Array, links: Array) -> GraphLayout:
    """Return a layout of `sampled_peers` and some neighbours, from (peer, neighbour) `links`."""
    neighbours = links[:, 1]
    visible_peers = np.concatenate([sampled_peers, np.setdiff1d(neighbours, sampled_peers)])
    visible_peers = visible_peers[: max(_MAX_FORCE_DIRECTED_PEERS, len(sampled_peers))]
    graph = nx.Graph(links[np.isin(neighbours, visible_peers)].tolist())
    graph.add_nodes_from(visible_peers.tolist())
    positions = nx.spring_layout(graph, seed=0)
    offsets = np.array(list(positions.values()))
    # The spring layout is dense at the centre. Radii by rank give uniform density over the disc.
    lengths = np.linalg.norm(offsets, axis=1)
    radii = _RADIUS * np.sqrt((lengths.argsort().argsort() + 1) / len(lengths))
    points = np.full((peer_count, 2), np.nan)
    points[list(positions)] = _CENTRE + offsets * (radii / np.maximum(lengths, 1e-12))[:, None]
    description = f"Force-directed layout of {len(visible_peers):,} of {peer_count:,} peers."
    return GraphLayout(points, description)


def _unwrap_coordinates(coordinates: Array, focus_peers: Array, period: float) -> Array:
    """Return periodic `coordinates` as offsets from the middle of the focus's shortest arc."""
    focus_coordinates = np.unique(coordinates[focus_peers])
    gaps = np.diff(focus_coordinates, append=focus_coordinates[0] + period)
    midpoint = focus_coordinates[gaps.argmax()] + gaps.max() / 2 + period / 2
    return (coordinates - midpoint + period / 2) % period - period / 2


def _estimate_period(coordinates: Array) -> float:
    distinct_count = len(np.unique(coordinates))
    return float(np.ptp(coordinates) * distinct_count / max(1, distinct_count - 1)) or 1.0


def _round_points(points: Array) -> list[list[int]]:
    return np.rint(points).astype(int).tolist()
