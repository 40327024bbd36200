"""Assigns the columns of a ratings table to roles, from its options and its header."""

from collections.abc import Sequence

from whofriends.sim.readers.options import RatingsOptions
from whofriends.sim.readers.tables.cells import quote_value
from whofriends.sim.readers.tables.headers import (
    count_roles,
    describe_header,
    find_named_columns,
    find_role_columns,
    format_names,
    match_columns,
)
from whofriends.sim.readers.tables.numbers import is_number, is_word
from whofriends.sim.readers.tables.table import Table

ROLE_NAMES = {
    "user": ("user uid", "customer cust reviewer rater member person peer viewer reader visitor"),
    "item": (
        "item iid",
        "movie product book isbn film song track anime game joke business recipe object article",
        "asin",
        "artist title",
    ),
    "rating": ("rating", "bookrating userrating score star grade overall rate", "value vote"),
    "time": ("timestamp", "time datetime ts unixreviewtime ratedat createdat", "date day"),
}
_HINT = 'set the columns, as in columns.user = "name" or columns.user = 1'


def get_configured_columns(options: RatingsOptions) -> dict[str, str | int]:
    """Return the column name or position of each role that `options` sets."""
    values = {role: getattr(options, role) for role in ROLE_NAMES}
    return {role: value for role, value in values.items() if value is not None}


def is_ratings_header(cells: Sequence[str], options: RatingsOptions) -> bool:
    """Return whether `cells` name two roles, or start with the corner cell of a wide table."""
    if len(cells) < 2:
        return False
    names = [name for name in get_configured_columns(options).values() if isinstance(name, str)]
    matches = [find_named_columns(cells, name) for name in names]
    matched_columns = {column for columns in matches for column in columns}
    other_cells = [cell for column, cell in enumerate(cells) if column not in matched_columns]
    role_count = sum(map(bool, matches)) + count_roles(other_cells, ROLE_NAMES)
    is_long_header = role_count >= 2 and not any(map(is_number, cells))
    return is_long_header or (len(cells) > 2 and get_corner_role(cells[0]) is not None)


def get_corner_role(corner: str) -> str | None:
    """Return the role of a wide table's rows, if its first header cell names one."""
    row_name = corner.replace("\\", "/").partition("/")[0]
    if match_columns([row_name], ROLE_NAMES["item"]):
        return "item"
    return "user" if match_columns([row_name], [*ROLE_NAMES["user"], "name id"]) else None


def find_long_columns(table: Table, options: RatingsOptions, need_time: bool) -> dict[str, int]:
    """Return the columns of the user, the item and, where present, the rating and the time.

    Raises `BadInput` if a role is missing or ambiguous.
    """
    configured = get_configured_columns(options)
    is_likes = str(configured.get("rating", "")).lower() == "none"
    if is_likes:
        del configured["rating"]
    columns = {role: _resolve_column(table, role, name) for role, name in configured.items()}
    if len(set(columns.values())) < len(columns):
        raise table.origin.create_error(f"two of {', '.join(columns)} are set to the same column")
    roles = [r for r in ROLE_NAMES if r not in columns and not (is_likes and r == "rating")]
    if table.header is None or all(map(is_number, table.header)):
        return _assign_by_position(table, columns, roles)
    free_names = ["" if i in columns.values() else name for i, name in enumerate(table.header)]
    if "time" in roles and not need_time and len(match_columns(free_names, ROLE_NAMES["time"])) > 1:
        roles.remove("time")
    role_names = {role: ROLE_NAMES[role] for role in roles}
    columns |= find_role_columns(free_names, role_names, table.origin, table.line_number, _HINT)
    _assign_unknown_columns(table, columns, is_likes)
    return columns


def _resolve_column(table: Table, role: str, name: str | int) -> int:
    """Return the index in `table` of a name, or of a position that counts skipped columns too."""
    origin, skipped = table.origin, table.origin.skipped_columns
    if isinstance(name, str):
        columns = find_named_columns(table.header or [], name)
        if len(columns) == 1:
            return columns[0]
        cause = describe_header(table.header)
    elif name - 1 in skipped:
        cause = "columns.skip lists that column"
    elif 1 <= name <= table.width + len(skipped):
        return name - 1 - sum(column < name for column in skipped)
    else:
        cause = f"the columns are numbered 1 to {table.width + len(skipped)}"
    raise origin.create_error(f"columns.{role} = {name!r}, but {cause}", table.line_number)


def _assign_by_position(table: Table, columns: dict[str, int], roles: list[str]) -> dict[str, int]:
    free_columns = [column for column in range(table.width) if column not in columns.values()]
    if table.width < 2:
        cause = "expected a user and an item on each line, found one cell; check columns.separator"
        raise table.origin.create_error(cause, table.line_number)
    if len(free_columns) > len(roles):
        if {"user", "item", "rating"}.isdisjoint(roles):
            return columns
        cause = f'{table.width} columns have no header; {_HINT}, or columns.layout = "wide"'
        raise table.origin.create_error(cause, table.line_number)
    columns |= dict(zip(roles, free_columns, strict=False))
    if not {"user", "item"} <= set(columns):
        cause = "no column is left for the user or the item"
        raise table.origin.create_error(cause, table.line_number)
    return columns


def _assign_unknown_columns(table: Table, columns: dict[str, int], is_likes: bool) -> None:
    """Assign a single unknown column to a missing id. Reject one that may be the rating."""
    header = table.header or []
    unknown = [i for i, name in enumerate(header) if name and i not in columns.values()]
    missing_roles = [role for role in ("user", "item") if role not in columns]
    if len(missing_roles) == len(unknown) == 1:
        columns[missing_roles[0]] = unknown.pop()
    elif missing_roles:
        cause = f"found no {missing_roles[0]} among the columns {format_names(header)}; {_HINT}"
        raise table.origin.create_error(cause, table.line_number)
    if "rating" in columns or is_likes:
        return
    sample = table.sample
    for column in unknown:
        if not all(is_word(row[column]) for row in sample if row[column]):
            name = quote_value(header[column])
            cause = f'{name} may be the rating; set columns.rating = {name}, or "none" for likes'
            raise table.origin.create_error(cause, table.line_number)
