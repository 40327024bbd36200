"""The digest of a run's outputs. Golden tests store it, so its definition must not change."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from whofriends.protocol.wire.codec import ARRAY_CODES, PackedValue, encode_value

_OUTPUTS_PER_CHUNK = 4096
# Flat arrays bypass msgpack, which is slow on them. No msgpack value starts with 0xC1.
_ARRAY_PREFIXES = {dtype: bytes((0xC1, code)) for dtype, code in ARRAY_CODES.items()}


def compute_digest(outputs: Sequence[Any]) -> str:
    """Return the hexadecimal SHA-256 hash of `outputs`, which are frozen payloads."""
    hasher = hashlib.sha256()
    for start in range(0, len(outputs), _OUTPUTS_PER_CHUNK):
        parts = [
            _ARRAY_PREFIXES[output.dtype] + output.tobytes()
            if type(output) is np.ndarray
            else _encode_payload(output)
            for output in outputs[start : start + _OUTPUTS_PER_CHUNK]
        ]
        hasher.update(np.array(list(map(len, parts)), "<i8").data)
        hasher.update(b"".join(parts))
    return hasher.hexdigest()


def _encode_payload(payload: Any) -> bytes:
    return payload if type(payload) is PackedValue else encode_value(payload)
