"""The public parameters of a world in which the link probability falls with distance."""

from dataclasses import dataclass

from whofriends.protocol.base.types import Array


@dataclass(frozen=True, eq=False)
class SetInputs:
    """`peer.known` on a ring, a torus, points or an edge list. Expectations are for C = 1."""

    spread: float  # λ
    resolution: float  # Δ
    near: float  # the number of peers within Δ of a peer
    set_size: float  # the expected size of an initial set
    median_friend_rank: float | None  # how many of a peer's nearest peers contain half of that set
    threshold: float  # k: the expected overlap of two sets Δ apart
    self_overlap: float  # the expected overlap of two sets drawn at the same position
    socialness: Array  # C of every peer, which Theorem 1's thresholds assume to be public
    is_ring: bool  # whether the sets were drawn on a ring, so that the closed forms apply
    has_uniform_density: bool  # whether the peer density is uniform, as on a ring or a torus
    dimension: int = 0  # of the positions; 0 if the world has none
