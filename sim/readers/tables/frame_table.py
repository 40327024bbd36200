"""Tables with typed columns: data frames, arrays and sparse matrices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl

from whofriends.protocol.base.errors import BadInput
from whofriends.protocol.base.types import Array
from whofriends.sim.readers.options import TableOptions
from whofriends.sim.readers.tables.cells import Cells, Origin, Series
from whofriends.sim.readers.tables.headers import resolve_skipped_columns

MAX_CELLS = 2**30
_CELLS_PER_BLOCK = 2**21
_SAMPLE_ROW_COUNT = 20

type Frame = pl.DataFrame  # for field annotations, which would otherwise import polars eagerly
type NamedColumn = tuple[str, Series]


@dataclass(frozen=True)
class FrameRows:
    """Implements `table.Rows` for a slice of a polars frame."""

    origin: Origin
    frame: Frame
    line_numbers: Array

    def __len__(self) -> int:
        return len(self.line_numbers)

    def get_column(self, index: int) -> Cells:
        values = self.frame.to_series(index)
        dtype = values.dtype
        if dtype.is_nested() or dtype.is_object() or dtype.to_python() is bytes:
            raise self.origin.create_error(f"cannot read cells of type {dtype}", column=index)
        if dtype.to_python() is str:
            values = values.cast(str).str.strip_chars().fill_null("")
        return Cells(values, self.origin, self.line_numbers, range(index, index + 1))

    def get_cells(self, columns: range) -> Cells:
        parts = [self.get_column(index) for index in columns]
        dtypes = {part.values.dtype for part in parts}
        if len(dtypes) == 1:
            stacked = pl.concat([part.values for part in parts], rechunk=True)
        elif all(dtype.is_numeric() for dtype in dtypes):
            stacked = pl.concat([part.values.cast(pl.Float64) for part in parts], rechunk=True)
        else:
            stacked = pl.concat([part.to_text() for part in parts], rechunk=True)
        row_major = np.arange(len(stacked)).reshape(len(columns), -1).T.ravel()
        return Cells(stacked.gather(row_major), self.origin, self.line_numbers, columns)


@dataclass(frozen=True)
class ArrayRows:
    """Implements `table.Rows` for a slice of a two-dimensional array."""

    origin: Origin
    array: Array
    line_numbers: Array

    def __len__(self) -> int:
        return len(self.line_numbers)

    def get_column(self, index: int) -> Cells:
        return self.get_cells(range(index, index + 1))

    def get_cells(self, columns: range) -> Cells:
        values = _to_series(self.array[:, columns.start : columns.stop].ravel())
        return Cells(values, self.origin, self.line_numbers, columns)


class FrameTable:
    """Implements `table.Table` for `data`: a polars frame, an array or a SciPy sparse matrix."""

    separator = ""
    line_number = None
    is_header_unknown = False

    def __init__(self, origin: Origin, data: Any, header: list[str] | None) -> None:
        self.origin = origin
        self.data = data
        self.header = header
        self.height, self.width = data.shape
        self.index_column_count = 0
        self.row_labels: pl.Series | None = None
        self.line_numbers: Array | None = None  # if they are not 1, 2, 3…
        if not self.height or not self.width:
            raise origin.create_error("the table is empty")

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.data, "tocoo")

    @cached_property
    def sample(self) -> list[list[str]]:
        block = self._slice_rows(0, _SAMPLE_ROW_COUNT)
        rows = block.frame.rows() if isinstance(block, FrameRows) else block.array.tolist()
        return [["" if cell is None or cell != cell else str(cell) for cell in row] for row in rows]

    def apply_options(self, options: TableOptions) -> None:
        """Apply `options.skip` and `options.header`. Raise `BadInput` if they cannot apply."""
        if options.header and self.header is None:
            self.consume_header()
        if options.skip:
            skipped = resolve_skipped_columns(options.skip, self.header, self.width, self.origin)
            kept = [column for column in range(self.width) if column not in skipped]
            self.origin = replace(self.origin, skipped_columns=skipped)
            self.data = (self.data.tocsr() if self.is_sparse else self.data)[:, kept]
            self.header = self.header and [self.header[column] for column in kept]
            self.width = len(kept)
            self.index_column_count -= sum(i < self.index_column_count for i in skipped)
        if options.header is False:
            self.header = None

    def find_header(self, is_header: Callable[[Sequence[str]], bool]) -> None:
        """Do nothing: a frame has no title, and its header is known."""

    def consume_header(self) -> None:
        raise self.origin.create_error("the first row holds names; make them the column names")

    def iter_rows(
        self, min_width: int | None = None, hint: str = ""
    ) -> Iterator[FrameRows | ArrayRows]:
        check_cell_count(self.height, self.width, self.origin)
        step = max(_CELLS_PER_BLOCK // self.width, 256)
        return (self._slice_rows(start, step) for start in range(0, self.height, step))

    def _slice_rows(self, start: int, row_count: int) -> FrameRows | ArrayRows:
        stop = min(start + row_count, self.height)
        line_numbers = np.arange(start + 1, stop + 1)
        if self.line_numbers is not None:
            line_numbers = self.line_numbers[start:stop]
        if self.is_sparse:
            self.data = self.data.tocsr()
            return ArrayRows(self.origin, self.data[start:stop].toarray(), line_numbers)
        rows_class = ArrayRows if isinstance(self.data, np.ndarray) else FrameRows
        return rows_class(self.origin, self.data[start:stop], line_numbers)


def open_in_memory(source: Any, options_key: str) -> FrameTable:
    """Return a table of a frame, array, sparse matrix or list of rows, or raise `BadInput`."""
    origin = Origin("the data frame", "row", options_key)
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return FrameTable(origin, source, source.columns)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _convert_pandas_frame(source, origin)
    if hasattr(source, "tocoo") and source.ndim == 2:
        return FrameTable(replace(origin, name="the sparse matrix"), source, None)
    if isinstance(source, np.ndarray | list | tuple):
        return _convert_array(source, replace(origin, name="the array"))
    raise BadInput(f"expected a path, a data frame or a matrix, got {type(source).__name__}")


def create_indexed_table(
    origin: Origin, columns: list[NamedColumn], index_levels: list[NamedColumn]
) -> FrameTable:
    """Return a table of `columns` and a pandas index, whose unnamed levels have the name "".

    The levels become the first columns. A single unnamed integer level, which may be a leftover
    of filtering, becomes `row_labels` instead.
    """
    row_labels = None
    if [(name, values.dtype.is_integer()) for name, values in index_levels] == [("", True)]:
        [(_, row_labels)], index_levels = index_levels, []
    names = [name for name, _ in columns]
    index_levels = [(name, values) for name, values in index_levels if name not in names]
    header = [name for name, _ in index_levels] + names
    frame = pl.DataFrame({str(i): values for i, (_, values) in enumerate(index_levels + columns)})
    has_default_names = header == [str(column) for column in range(len(header))]
    table = FrameTable(origin, frame, None if has_default_names else header)
    table.index_column_count = len(index_levels)
    is_default = row_labels is None or np.array_equal(row_labels, np.arange(len(row_labels)))
    if row_labels is not None and not is_default and row_labels.is_unique().all():
        table.row_labels = row_labels.cast(str)
    return table


def check_cell_count(height: int, width: int, origin: Origin) -> None:
    """Raise `BadInput` if a table of this shape exceeds `MAX_CELLS`."""
    if height * width > MAX_CELLS:
        cause = f"tables are limited to {MAX_CELLS:,} cells, got {height:,} × {width:,}"
        raise origin.create_error(cause)


def _convert_array(source: Array | Sequence[object], origin: Origin) -> FrameTable:
    if isinstance(source, np.ma.MaskedArray):
        source = np.ma.filled(source.astype(float), np.nan)
    try:
        array = np.asarray(source)
    except ValueError:
        raise origin.create_error("its rows differ in length") from None
    if array.dtype.names and array.ndim == 1:
        columns = [(name, _to_series(array[name])) for name in array.dtype.names]
        return create_indexed_table(origin, columns, [])
    if array.ndim != 2:
        raise origin.create_error(f"expected rows and columns, got the shape {array.shape}")
    return FrameTable(origin, array, None)


def _convert_pandas_frame(frame: Any, origin: Origin) -> FrameTable:
    """Convert column by column, since `polars.from_pandas` needs pyarrow."""
    columns = [(str(name), _convert_pandas_column(column)) for name, column in frame.items()]
    index_levels = [
        (str(name or ""), _convert_pandas_column(frame.index.get_level_values(level)))
        for level, name in enumerate(frame.index.names)
    ]
    return create_indexed_table(origin, columns, index_levels)


def _convert_pandas_column(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _to_series(column.to_numpy())
    return _to_series(column.astype(object).to_numpy(na_value=None))


def _to_series(values: Array) -> pl.Series:
    if values.dtype.kind in "Mm":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind in "biuf":
        return pl.Series(values.astype(float) if values.dtype.char in "eg" else values)
    items = values.astype(str).tolist() if values.dtype.kind == "S" else values.tolist()
    return pl.Series(["" if item is None else str(item).strip() for item in items], dtype=pl.String)
