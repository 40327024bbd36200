"""Compiled operations on inboxes. An inbox is a linked list of blocks in one pool.

An entry is a row of a `ValueStore` and a delay. Whether it has arrived, and whether its receiver
was online then, is computed when the inbox is read or counted.
"""

from whofriends.protocol.base.ids import sort_into
from whofriends.protocol.base.jit import jit_fixed_signature, jit_inline, jit_no_alloc
from whofriends.protocol.base.types import Array
from whofriends.sim.engines.batched.value_store import LINK, OWNER, TIME_MS
from whofriends.sim.network.delivery import TARGET_COUNT
from whofriends.sim.network.liveness import LivenessIndex, is_online

# A block is its successor, an unused word, and then (row, delay) pairs.
ENTRIES_PER_BLOCK, BLOCK_WORDS, _NEXT_BLOCK = 15, 32, 0
# The columns of a peer's row of `inboxes`. The last two count since they were last collected.
_FIRST_BLOCK, _LAST_BLOCK, ENTRY_COUNT, DELIVERED_COUNT, OFFLINE_COUNT, COLUMN_COUNT = range(6)
# The last row of `inboxes` holds the state of the pool instead.
FREE_BLOCK, USED_BLOCKS, TOTAL_ENTRIES, USED_OUTPUT = range(4)
# The rows of `scratch`, and the columns that `list_entries` fills.
_KEYS, _SORTED_KEYS, _READ_ROWS, _KEPT_ROWS, _KEPT_DELAYS, SCRATCH_ROW_COUNT = range(6)
ENTRY_PEER, ENTRY_WORD, ENTRY_ARRIVAL_MS = range(3)


@jit_inline
def _append_entry(pool: Array, inboxes: Array, peer: int, row: int, delay_ms: int) -> None:
    slot = inboxes[peer, ENTRY_COUNT] % ENTRIES_PER_BLOCK
    if slot == 0:
        block = inboxes[-1, FREE_BLOCK]
        if block:
            inboxes[-1, FREE_BLOCK] = pool[block, _NEXT_BLOCK]
        else:
            block = inboxes[-1, USED_BLOCKS]
            inboxes[-1, USED_BLOCKS] += 1
        if inboxes[peer, ENTRY_COUNT]:
            pool[inboxes[peer, _LAST_BLOCK], _NEXT_BLOCK] = block
        else:
            inboxes[peer, _FIRST_BLOCK] = block
        inboxes[peer, _LAST_BLOCK] = block
    block = inboxes[peer, _LAST_BLOCK]
    pool[block, 2 + 2 * slot], pool[block, 3 + 2 * slot] = row, delay_ms
    inboxes[peer, ENTRY_COUNT] += 1


@jit_inline
def _get_next_entry(pool: Array, block: int, word: int) -> tuple[int, int]:
    """Return (block, word) of the next entry. Iteration starts from (first block, 0)."""
    return (pool[block, _NEXT_BLOCK], 2) if word == BLOCK_WORDS - 2 else (block, word + 2)


@jit_inline
def _replace_entries(pool: Array, inboxes: Array, peer: int, scratch: Array, count: int) -> None:
    """Leave only the first `count` kept entries of `scratch` in the inbox of `peer`."""
    if inboxes[peer, ENTRY_COUNT]:
        pool[inboxes[peer, _LAST_BLOCK], _NEXT_BLOCK] = inboxes[-1, FREE_BLOCK]
        inboxes[-1, FREE_BLOCK] = inboxes[peer, _FIRST_BLOCK]
    inboxes[-1, TOTAL_ENTRIES] -= inboxes[peer, ENTRY_COUNT] - count
    inboxes[peer, ENTRY_COUNT] = 0
    for index in range(count):
        _append_entry(pool, inboxes, peer, scratch[_KEPT_ROWS, index], scratch[_KEPT_DELAYS, index])


@jit_inline
def _count_arrival(inboxes: Array, liveness: LivenessIndex, peer: int, arrival_ms: int) -> None:
    inboxes[peer, DELIVERED_COUNT if is_online(liveness, peer, arrival_ms) else OFFLINE_COUNT] += 1


@jit_no_alloc
def add_entries(
    pool: Array, inboxes: Array, first_row: int, headers: Array, targets: Array, delays: Array
) -> None:
    """Add the messages that `route_fan_outs` did not drop. Header i has row `first_row` + i."""
    index = added_count = 0
    for header in range(len(headers)):
        for _ in range(headers[header, TARGET_COUNT]):
            for copy in range(2):
                if delays[index, copy] <= 0:
                    break
                _append_entry(
                    pool, inboxes, targets[index], first_row + header, delays[index, copy]
                )
                added_count += 1
            index += 1
    inboxes[-1, TOTAL_ENTRIES] += added_count


@jit_fixed_signature("int32[:, ::1]" + ", int64[:, ::1]" * 3 + ", int32[::1]" + ", int64" * 5)
def read_entries(
    pool: Array,
    inboxes: Array,
    table: Array,
    scratch: Array,
    output: Array,
    peer: int,
    counted_ms: int,
    now_ms: int,
    cursor_sender: int,
    cursor_number: int,
) -> tuple[int, int, bool]:
    """Move the arrived entries of `peer` to `output`: their senders in order, then their rows.

    Return (offset in `output`, entry count, whether a sender repeats). If `output` is too small,
    the offset is -1 and nothing is moved.
    """
    entry_count, offset = inboxes[peer, ENTRY_COUNT], inboxes[-1, USED_OUTPUT]
    if offset + 2 * entry_count > len(output):
        return -1, entry_count, False
    keys, sorted_keys, rows = scratch[_KEYS], scratch[_SORTED_KEYS], scratch[_READ_ROWS]
    read_count = kept_count = word = 0
    block = inboxes[peer, _FIRST_BLOCK]
    for _ in range(entry_count):
        block, word = _get_next_entry(pool, block, word)
        row, delay_ms = pool[block, word], pool[block, word + 1]
        arrival_ms, sender = table[row, TIME_MS] + delay_ms, table[row, OWNER]
        is_past_cursor = sender > cursor_sender or (
            sender == cursor_sender and table[row, LINK] > cursor_number
        )
        if arrival_ms + is_past_cursor > now_ms:
            scratch[_KEPT_ROWS, kept_count], scratch[_KEPT_DELAYS, kept_count] = row, delay_ms
            kept_count += 1
        else:
            inboxes[peer, DELIVERED_COUNT] += arrival_ms > counted_ms
            keys[read_count], rows[read_count] = sender << 32 | read_count, row
            read_count += 1
    _replace_entries(pool, inboxes, peer, scratch, kept_count)
    sort_into(keys[:read_count], sorted_keys)
    has_repeats = False
    for index in range(read_count):
        output[offset + index] = sorted_keys[index] >> 32
        has_repeats |= index > 0 and output[offset + index] == output[offset + index - 1]
        output[offset + read_count + index] = rows[sorted_keys[index] & 0xFFFFFFFF]
    inboxes[-1, USED_OUTPUT] = offset + 2 * read_count
    return offset, read_count, has_repeats


@jit_no_alloc
def discard_entries(
    pool: Array,
    inboxes: Array,
    table: Array,
    liveness: LivenessIndex,
    peers: Array,
    scratch: Array,
    counted_ms: int,
    through_ms: int,
) -> None:
    """Count and remove the entries of `peers` that arrive up to `through_ms`."""
    for peer in peers:
        block, word, kept_count = inboxes[peer, _FIRST_BLOCK], 0, 0
        for _ in range(inboxes[peer, ENTRY_COUNT]):
            block, word = _get_next_entry(pool, block, word)
            row, delay_ms = pool[block, word], pool[block, word + 1]
            arrival_ms = table[row, TIME_MS] + delay_ms
            if arrival_ms > through_ms:
                scratch[_KEPT_ROWS, kept_count], scratch[_KEPT_DELAYS, kept_count] = row, delay_ms
                kept_count += 1
            elif arrival_ms > counted_ms:
                _count_arrival(inboxes, liveness, peer, arrival_ms)
        _replace_entries(pool, inboxes, peer, scratch, kept_count)


@jit_no_alloc
def count_entries(
    pool: Array,
    inboxes: Array,
    table: Array,
    liveness: LivenessIndex,
    counted_ms: int,
    through_ms: int,
) -> int:
    """Count the arrivals after `counted_ms` up to `through_ms`; return the number in flight."""
    in_flight_count = 0
    for peer in range(len(inboxes) - 1):
        block, word = inboxes[peer, _FIRST_BLOCK], 0
        for _ in range(inboxes[peer, ENTRY_COUNT]):
            block, word = _get_next_entry(pool, block, word)
            arrival_ms = table[pool[block, word], TIME_MS] + pool[block, word + 1]
            if arrival_ms > through_ms:
                in_flight_count += 1
            elif arrival_ms > counted_ms:
                _count_arrival(inboxes, liveness, peer, arrival_ms)
    return in_flight_count


@jit_no_alloc
def list_entries(pool: Array, inboxes: Array, table: Array, entries: Array) -> None:
    """Fill a row of `entries` for each entry. ENTRY_WORD is its index in the flattened pool."""
    index = 0
    for peer in range(len(inboxes) - 1):
        block, word = inboxes[peer, _FIRST_BLOCK], 0
        for _ in range(inboxes[peer, ENTRY_COUNT]):
            block, word = _get_next_entry(pool, block, word)
            entries[index, ENTRY_PEER], entries[index, ENTRY_WORD] = (
                peer,
                block * BLOCK_WORDS + word,
            )
            entries[index, ENTRY_ARRIVAL_MS] = (
                table[pool[block, word], TIME_MS] + pool[block, word + 1]
            )
            index += 1


@jit_no_alloc
def mark_live_rows(pool: Array, inboxes: Array, is_live: Array) -> None:
    for peer in range(len(inboxes) - 1):
        block, word = inboxes[peer, _FIRST_BLOCK], 0
        for _ in range(inboxes[peer, ENTRY_COUNT]):
            block, word = _get_next_entry(pool, block, word)
            is_live[pool[block, word]] = True
