"""Parses ids as strings, and numbers them in an order that is independent of row order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from whofriends.protocol.base.types import Array
from whofriends.sim.readers.tables.cells import Cells, Origin, Series, quote_value

_AGGREGATE_LABELS = ("total", "totals", "grand total", "sum", "mean", "average")
# Three zeros are excluded, since 1.000 may be a thousand.
_ZERO_FRACTION = r"^(-?\d+)\.(?:00?|0{4,})$"
_SCIENTIFIC_NOTATION = r"^\d\.\d{15,}e\+(?:0\d|1[0-4])$"  # as NumPy's savetxt writes integers


class EncodedIds(NamedTuple):
    """A dictionary-encoded column, equal to `categories[codes]`."""

    categories: Series
    codes: Array


def parse_ids(cells: Cells, role: str) -> pl.Series:
    """Return `cells` as normalized ids. Raise `BadInput`, naming `role`, for an empty one."""
    ids = cells.to_text()
    cells.reject_where(ids == "", f"the {role} is missing")
    return normalize_ids(ids)


def normalize_ids(ids: pl.Series) -> pl.Series:
    """Return `ids` with integers that were written as floats, such as 7.0, as plain digits."""
    if not ids.str.contains(".", literal=True).any():
        return ids
    is_scientific = ids.str.contains(_SCIENTIFIC_NOTATION)
    if is_scientific.any():
        ids = ids.cast(float, strict=False).cast(str).zip_with(is_scientific, ids)
    return ids.str.replace(_ZERO_FRACTION, "$1")


def encode_ids(ids: pl.Series) -> EncodedIds:
    """Return `ids` dictionary-encoded."""
    # Copied through Python strings, so that the categories do not retain the whole block's buffer.
    categories = pl.Series(ids.unique().to_list(), dtype=pl.String)
    return EncodedIds(categories, _find_indices(ids, categories))


def merge_ids(parts: Sequence[EncodedIds]) -> tuple[Array, list[Array]]:
    """Return all ids of `parts` in canonical order, and each part's codes as indices into them."""
    categories = pl.concat([part.categories for part in parts])
    variants = categories.unique().sort(descending=True)
    keys = _get_comparison_keys(variants)
    variant_indices = _find_indices(keys, _sort_ids(keys.unique()))
    # Of two Unicode forms of one id, the composed one comes first in `variants`, and is kept.
    ids = variants.gather(np.unique(variant_indices, return_index=True)[1])
    ends = np.cumsum([len(part.categories) for part in parts])
    mappings = np.split(variant_indices[_find_indices(categories, variants)], ends[:-1])
    codes = [mapping[part.codes] for mapping, part in zip(mappings, parts, strict=True)]
    return ids.to_numpy(), codes


def check_row_ids(ids: Sequence[str], line_numbers: Array, origin: Origin, hint: str = "") -> None:
    """Raise `BadInput` if an id repeats (ending in `hint`), or the last row is an aggregate."""
    keys = _get_comparison_keys(pl.Series(ids, dtype=pl.String))
    for index in (~keys.is_first_distinct()).arg_true()[:1]:
        first_location = f"{origin.unit} {line_numbers[keys.index_of(keys[index])]}"
        cause = f"{quote_value(ids[index])} is on {first_location} too{hint}"
        raise origin.create_error(cause, int(line_numbers[index]))
    reject_aggregate(ids[-1], int(line_numbers[-1]), origin)


def reject_aggregate(label: str, line_number: int | None, origin: Origin) -> None:
    """Raise `BadInput` if `label`, of the last row or column, is a word such as "Total"."""
    if label.lower().rstrip(":") in _AGGREGATE_LABELS:
        cause = f"{quote_value(label)} looks like totals; remove or rename it"
        raise origin.create_error(cause, line_number)


def _get_comparison_keys(ids: pl.Series) -> pl.Series:
    """Return keys that are equal for ids that differ only in Unicode form or no-break spaces."""
    return ids.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)


def _sort_ids(ids: pl.Series) -> pl.Series:
    """Sort numerically if all ids are digits, of any length, and otherwise lexically."""
    if not ids.str.contains("^[0-9]+$").all():
        return ids.sort()
    digits = pl.col("id").str.strip_chars_start("0")
    return ids.to_frame("id").sort(digits.str.len_bytes(), digits.alias("digits"), "id")["id"]


def _find_indices(ids: pl.Series, categories: pl.Series) -> Array:
    return ids.cast(pl.Enum(categories)).to_physical().to_numpy().astype(np.int32)
