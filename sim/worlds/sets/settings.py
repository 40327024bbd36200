"""The `[world]` tables of the kinds ring, torus, points and edges."""

import math
from functools import partial
from itertools import chain
from typing import Annotated, ClassVar

import numpy as np

from whofriends.protocol.base.errors import BadSetting
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.ragged import split_array
from whofriends.protocol.base.rng import create_rng, derive_key
from whofriends.protocol.base.settings import DataSource, describe_key
from whofriends.protocol.base.threads import map_parallel
from whofriends.protocol.base.types import Array
from whofriends.protocol.friends import closed_forms
from whofriends.protocol.friends.inputs import SetInputs
from whofriends.sim.readers.options import EdgeOptions, TableOptions
from whofriends.sim.worlds.base import World, WorldSettings
from whofriends.sim.worlds.noise import NoiseSettings
from whofriends.sim.worlds.sets.lattice import Lattice
from whofriends.sim.worlds.sets.point_space import MAX_POINTS, PointSpace
from whofriends.sim.worlds.sets.space import Expectations, Space
from whofriends.sim.worlds.sets.world import SetsWorld
lazy from whofriends.sim.readers.formats.edges import read_edges
lazy from whofriends.sim.readers.formats.graphs import EdgeList
lazy from whofriends.sim.readers.formats.points import read_points

Socialness = Annotated[float, describe_key("C.", gt=0, le=1)]
# Not tuple[Socialness, Socialness]: msgspec 0.23 crashes on a bounded number or a fixed tuple.
SocialnessRange = Annotated[
    tuple[Socialness, ...], describe_key("Bounds.", min_length=2, max_length=2)
]
Spread = Annotated[
    float, describe_key("λ: the link probability falls by a factor e² over this distance.", gt=0)
]
Resolution = Annotated[float, describe_key("Δ: the distance within which to find peers.", gt=0)]
Directed = Annotated[
    bool | None,
    describe_key(
        "Whether an edge links only its source to its target. "
        "By default true, unless the graph declares itself undirected."
    ),
]
_PEERS_PER_CHUNK = 8192
_BYTES_PER_LINK = 30  # the initial set, its copies in messages, and the output
_MAX_LINKS = 500_000_000
_SAMPLE_POINT_COUNT = 200


class _SetsSettings(WorldSettings, frozen=True, kw_only=True):
    family: ClassVar[str] = "sets"
    noise_keys: ClassVar[tuple[str, ...]] = ("false_positive", "false_negative")

    outputs_are_links: Annotated[
        bool,
        describe_key(
            "Whether each output is a list of peer ids: that peer's overlay links. "
            "If false, outputs may be any value, and the world does not score them."
        ),
    ] = True


class _SpatialSettings(_SetsSettings, frozen=True, kw_only=True):
    spread: Spread
    resolution: Resolution
    socialness: Annotated[
        Socialness | SocialnessRange,
        describe_key(
            "C_u: it scales a peer's link probabilities. A pair gives a uniform range to draw from."
        ),
    ] = 1.0
    edges: Annotated[
        DataSource | None, describe_key("A graph that gives the initial sets, instead of eq. 1.")
    ] = None
    directed: Directed = None
    edge_columns: Annotated[EdgeOptions | None, describe_key("How to parse edges.")] = None

    def validate_keys(self) -> None:
        if isinstance(self.socialness, tuple) and self.socialness[0] > self.socialness[1]:
            cause = f"expected [lowest, highest], got {list(self.socialness)}"
            raise BadSetting("world.socialness", cause)
        if self.edges and self.socialness != 1:
            raise BadSetting("world.socialness", "has no effect when world.edges gives the sets")
        for key in ("directed", "edge_columns"):
            if not self.edges and getattr(self, key) is not None:
                raise BadSetting(f"world.{key}", "has no effect without world.edges")

    def _create_world(
        self,
        space: Space,
        expected: Expectations,
        columns: dict[str, Array],
        seed: int,
        noise: NoiseSettings,
    ) -> World:
        order = space.get_locality_order()
        low, high = np.broadcast_to(self.socialness, 2)
        socialness = np.empty(len(order))
        socialness[order] = create_rng(seed, "socialness").uniform(low, high, len(order))
        if self.edges:
            names = columns.get("name", columns.get("position", np.arange(len(order))))
            edges = read_edges(
                self.edges, self.edge_columns, directed=self.directed, options_key="edge_columns"
            )
            sets = _build_sets(edges, [str(name) for name in names.tolist()])
        else:
            sets = _sample_sets(space, socialness, derive_key(seed, "sets"))
        is_ring = isinstance(self, RingSettings) and not self.edges
        is_lattice = isinstance(self, _LatticeSettings) and not self.edges
        inputs = SetInputs(
            self.spread,
            self.resolution,
            *expected,
            socialness,
            is_ring,
            is_lattice,
            len(space.periods),
        )
        columns |= {"socialness": socialness} if low != high else {}
        return SetsWorld(
            sets, inputs, space, columns, seed, noise, has_links=self.outputs_are_links
        )


class _LatticeSettings(_SpatialSettings, frozen=True, kw_only=True):
    peers: Annotated[int, describe_key("The number of peers.", ge=3, lt=2**31)]
    shuffle: Annotated[
        bool, describe_key("Whether ids are shuffled, so that they do not reveal positions.")
    ] = True

    def _create_lattice(self, width: int, seed: int) -> Lattice:
        ids = np.arange(self.peers)
        if self.shuffle:
            ids = create_rng(seed, "ids").permutation(self.peers)
        height = self.peers // width
        return Lattice(width, height, ids.astype(ID_DTYPE), self.spread, self.resolution)

    def _check_resolution(self, side: int, description: str) -> None:
        max_resolution = (side - 1) // 2
        if not 1 <= self.resolution <= max_resolution:
            cause = f"must be from 1 to {max_resolution:,}, which is under half {description}"
            raise BadSetting("world.resolution", f"{cause}; got {self.resolution:g}")

    def _estimate_for_set_size(self, set_size: float) -> tuple[int, float, float]:
        set_size = min(set_size, self.peers)
        return self.peers, set_size, self.peers * set_size * _BYTES_PER_LINK


class RingSettings(_LatticeSettings, frozen=True, kw_only=True):
    def validate_keys(self) -> None:
        super().validate_keys()
        self._check_resolution(self.peers, f"the ring of {self.peers:,} peers")
        if self.resolution % 1:
            raise BadSetting("world.resolution", f"counts whole hops, got {self.resolution}")

    def estimate_size(self) -> tuple[int, float, float]:
        return self._estimate_for_set_size(self.spread)

    def build_world(self, seed: int, noise: NoiseSettings) -> World:
        ring = self._create_lattice(self.peers, seed)
        expected = _compute_ring_expectations(self.peers, self.spread, self.resolution)
        return self._create_world(ring, expected, {"position": ring.positions}, seed, noise)


class TorusSettings(_LatticeSettings, frozen=True, kw_only=True):
    def validate_keys(self) -> None:
        super().validate_keys()
        side = math.isqrt(self.peers)
        if side**2 != self.peers:
            cause = f"a torus is square: use {side**2:,} or {(side + 1) ** 2:,}, not {self.peers:,}"
            raise BadSetting("world.peers", cause)
        self._check_resolution(side, f"the torus's side of {side:,}")

    def estimate_size(self) -> tuple[int, float, float]:
        return self._estimate_for_set_size(math.pi * min(self.spread, self.peers) ** 2 / 2)

    def build_world(self, seed: int, noise: NoiseSettings) -> World:
        torus = self._create_lattice(math.isqrt(self.peers), seed)
        columns = {"position": torus.positions, "x": torus.points[:, 0], "y": torus.points[:, 1]}
        expected = torus.compute_expectations(torus.get_locality_order()[:1])
        return self._create_world(torus, expected, columns, seed, noise)


class PointsSettings(_SpatialSettings, frozen=True, kw_only=True):
    path: Annotated[
        DataSource, describe_key("A row per peer: an optional id, then its coordinates.")
    ]
    columns: Annotated[TableOptions | None, describe_key("How to parse path.")] = None

    def build_world(self, seed: int, noise: NoiseSettings) -> World:
        names, points = read_points(self.path, self.columns)
        if not 3 <= len(points) <= MAX_POINTS:
            cause = f"needs 3 to {MAX_POINTS:,} points, has {len(points):,}"
            raise BadSetting("world.path", cause)
        space = PointSpace(np.ascontiguousarray(points, float), self.spread, self.resolution)
        expected = space.compute_expectations(
            space.get_locality_order()[:: math.ceil(len(points) / _SAMPLE_POINT_COUNT)]
        )
        if not expected.near:
            cause = f"no sampled point has another within {self.resolution:g}"
            raise BadSetting("world.resolution", cause)
        if len(points) * expected.set_size > _MAX_LINKS:
            raise BadSetting("world.spread", f"the sets would hold over {_MAX_LINKS:,} links")
        columns = {"name": np.array(names, object)} if names else {}
        columns |= dict(zip("xy", points.T, strict=False))
        return self._create_world(space, expected, columns, seed, noise)


class EdgesSettings(_SetsSettings, frozen=True, kw_only=True):
    """Without positions there is no ρ or τ, but the overlay metrics and your own score apply."""

    path: Annotated[
        DataSource, describe_key("A graph. An edge adds its target to its source's initial set.")
    ]
    directed: Directed = None
    columns: Annotated[EdgeOptions | None, describe_key("How to parse path.")] = None
    spread: Annotated[
        Spread | None, describe_key("λ for eq. 5. By default, the mean set size.")
    ] = None
    resolution: Annotated[Resolution | None, describe_key("Δ for eq. 5. By default, λ/2.")] = None

    def build_world(self, seed: int, noise: NoiseSettings) -> World:
        edges = read_edges(self.path, self.columns, directed=self.directed)
        if (edges.sources == edges.targets).all():
            raise BadSetting("world.path", "holds no link between two different peers")
        names = sorted(edges.ids.tolist(), key=lambda name: (len(name), name))
        sets = _build_sets(edges, names)
        spread = self.spread or sum(map(len, sets)) / len(sets)
        resolution = self.resolution or spread / 2
        expected = _compute_ring_expectations(len(sets), spread, resolution)
        expected = expected._replace(half=None)  # type: ignore[arg-type]
        inputs = SetInputs(spread, resolution, *expected, np.ones(len(sets)), False, False)
        columns = {"name": np.array(names, object)}
        return SetsWorld(sets, inputs, None, columns, seed, noise, has_links=self.outputs_are_links)


def _compute_ring_expectations(peer_count: int, spread: float, resolution: float) -> Expectations:
    distances = np.arange(1, min(peer_count // 2, 20 * spread) + 1)
    probabilities = closed_forms.compute_link_probability(distances, spread)
    half = 2.0 * (probabilities.cumsum().searchsorted(probabilities.sum() / 2) + 1)
    threshold = closed_forms.compute_threshold(spread, resolution)
    set_size, overlap = 2 * float(probabilities.sum()), 2 * float((probabilities**2).sum())
    return Expectations(2 * resolution, set_size, float(half), threshold, overlap)


def _sample_sets(space: Space, socialness: Array, key: int) -> list[PeerIds]:
    """Return each peer's initial set, sampled from eq. 1."""
    order = space.get_locality_order()
    chunks = np.array_split(order, math.ceil(len(order) / _PEERS_PER_CHUNK))
    sets = list(
        chain.from_iterable(
            map_parallel(partial(space.sample_initial_sets, socialness, key), chunks)
        )
    )
    return [sets[index] for index in order.argsort().tolist()]


def _build_sets(edges: EdgeList, names: list[str]) -> list[PeerIds]:
    """Return the out-neighbours of the peer with each of `names`, without self-loops."""
    peer_by_name = {name: peer for peer, name in enumerate(names)}
    try:
        peers = np.array([peer_by_name[name] for name in edges.ids], np.int64)
    except KeyError as unknown_name:
        cause = f"names {unknown_name}, which is not a peer; use ids such as {names[0]!r}"
        raise BadSetting("world.edges", cause) from None
    sources, targets = peers[edges.sources], peers[edges.targets]
    links = np.unique((sources * len(names) + targets)[sources != targets])
    sources, targets = np.divmod(links, len(names))
    return split_array(targets.astype(ID_DTYPE), sources.searchsorted(np.arange(len(names) + 1)))
