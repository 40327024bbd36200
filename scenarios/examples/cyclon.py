"""Cyclon peer sampling (Voulgaris, Gavidia and van Steen), on arrays and integers only.

A view is a fixed-size array. An entry packs an age in its high 32 bits and a peer id in the rest.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from whofriends import Peer, PeerIds, World

EMPTY = -1
AGE_STEP = 1 << 32
ID_MASK = AGE_STEP - 1

type Entries = NDArray[np.int64]


def find_entry(view: Entries, peer_id: int) -> int:
    """Return the index of the entry for `peer_id`, or -1."""
    matches = view & ID_MASK == peer_id
    index = int(matches.argmax())
    return index if matches[index] else -1


def sample_entries(peer: Peer, view: Entries, count: int) -> Entries:
    """Return up to `count` random entries of `view`."""
    entries = view[view != EMPTY]
    return entries[peer.random.random(len(entries)).argsort()[:count]]


def merge_entries(peer: Peer, view: Entries, received: object, sent: Entries) -> None:
    """Insert the valid entries of `received` into empty slots, then over those in `sent`."""
    if not isinstance(received, np.ndarray) or received.dtype != np.int64 or received.ndim != 1:
        return
    sent_index = 0
    for entry in received[: len(view)].tolist():
        peer_id = entry & ID_MASK
        if entry < 0 or peer_id >= peer.population or peer_id == peer.id:
            continue
        if find_entry(view, peer_id) >= 0:
            continue
        index = find_entry(view, EMPTY & ID_MASK)
        while index < 0 and sent_index < len(sent):
            index = find_entry(view, int(sent[sent_index]) & ID_MASK)
            sent_index += 1
        if index < 0:
            return
        view[index] = entry


def pop_oldest(view: Entries) -> int:
    """Age every entry, remove the oldest and return its peer id, or -1 if `view` is empty."""
    view[view != EMPTY] += AGE_STEP
    index = view.argmax()
    entry = int(view[index])
    view[index] = EMPTY
    return -1 if entry == EMPTY else entry & ID_MASK


async def answer_shuffles(peer: Peer, view: Entries, shuffle_length: int) -> None:
    """Reply to each offer with random entries, which the offered ones replace."""
    while request := await peer.receive("request"):
        entries = sample_entries(peer, view, shuffle_length)
        merge_entries(peer, view, request.value, entries)
        peer.send(request.sender, "reply", entries)


async def run_cyclon(
    peer: Peer,
    view_size: int = 20,
    shuffle_length: int = 8,
    round_count: int = 20,
    period_ms: int = 1000,
) -> PeerIds:
    """Start from the topology, shuffle with the oldest entry once a period, and return the view."""
    view = np.full(view_size, EMPTY, np.int64)
    contacts = sample_entries(peer, peer.neighbours.astype(np.int64), view_size)
    view[: len(contacts)] = contacts
    peer.spawn(answer_shuffles(peer, view, shuffle_length))
    start_ms = peer.now
    offset_ms = 1 + int(peer.random.random() * period_ms)
    for round_index in range(round_count):
        await peer.sleep_until(start_ms + offset_ms + round_index * period_ms)
        target = pop_oldest(view)
        if target < 0:
            continue
        offer = np.append(sample_entries(peer, view, shuffle_length - 1), peer.id)
        peer.send(target, "request", offer)
        deadline_ms = peer.now + period_ms - 1
        while reply := await peer.receive("reply", timeout=deadline_ms - peer.now):
            if reply.sender == target:  # and not a late reply from an earlier round
                merge_entries(peer, view, reply.value, offer)
                break
    # Other peers' last shuffles still change this view.
    await peer.sleep_until(start_ms + (round_count + 1) * period_ms)
    return np.sort(view[view != EMPTY] & ID_MASK).astype(np.int32)


def measure_in_degrees(outputs: Sequence[PeerIds | None], world: World) -> dict[str, float]:
    """Return the mean and the standard deviation of the number of views that a peer is in."""
    in_degrees = np.zeros(world.size)
    for view in outputs:
        if view is not None:
            in_degrees[view] += 1
    return {"in_degree_mean": in_degrees.mean(), "in_degree_deviation": in_degrees.std()}
