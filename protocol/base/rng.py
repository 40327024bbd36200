"""Counter-based random numbers: a value depends on its key and counter, not on earlier draws."""

import hashlib

import numpy as np

from whofriends.protocol.base.jit import jit_inline

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER_1 = np.uint64(0xBF58476D1CE4E5B9)
_MULTIPLIER_2 = np.uint64(0x94D049BB133111EB)


def derive_key(seed: int, *purpose: str | int) -> int:
    """Return the 63-bit key of the random stream that `purpose` names under `seed`."""
    text = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def create_rng(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return a NumPy generator for the random stream that `purpose` names under `seed`."""
    return np.random.default_rng(derive_key(seed, *purpose))


@jit_inline
def hash_counter(key: int | np.integer, counter: int | np.integer) -> np.uint64:
    """Return output number `counter` of SplitMix64 seeded with `key`. It can serve as a key."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN_GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * _MULTIPLIER_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MULTIPLIER_2
    return bits ^ (bits >> np.uint64(31))


@jit_inline
def draw_uniform(key: int | np.integer, counter: int | np.integer) -> float:
    """Return a uniform sample from [0, 1) that `key` and `counter` determine."""
    return np.int64(hash_counter(key, counter) >> np.uint64(11)) * 2.0**-53
