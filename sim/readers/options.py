"""Scenario keys that control how data files are parsed."""

from typing import Annotated, Literal

from whofriends.protocol.base.settings import SettingsTable, describe_key

_COLUMN_HELP = "the name of its column, or its position from 1."


class TableOptions(SettingsTable, frozen=True, kw_only=True):
    """How to parse a data file. Set only what the file leaves ambiguous."""

    encoding: Annotated[
        str | None,
        describe_key('The text encoding, such as "cp1252" or "utf-16". UTF-8 by default.'),
    ] = None
    separator: Annotated[
        str | None,
        describe_key('The column separator; " " is any run of whitespace. Inferred by default.'),
    ] = None
    escape: Annotated[
        str | None, describe_key("The character that escapes a quote or separator in a cell.")
    ] = None
    header: Annotated[
        bool | None, describe_key("Whether the first row holds column names. Inferred by default.")
    ] = None
    skip: Annotated[
        tuple[str | int, ...] | None,
        describe_key("Columns to ignore, by name or by position from 1."),
    ] = None
    skip_lines: Annotated[
        Annotated[int, describe_key("A number of lines.", ge=0)] | None,
        describe_key("The number of lines to ignore at the start of the file."),
    ] = None


class EdgeOptions(TableOptions, frozen=True, kw_only=True):
    """How to parse an edge list. Set only what the file leaves ambiguous."""

    layout: Annotated[
        Literal["edges", "adjacency"] | None,
        describe_key("Whether a row is one edge and its attributes, or a node and its neighbours."),
    ] = None


class LatencyOptions(TableOptions, frozen=True, kw_only=True):
    """How to parse a latency file. Set only what the file leaves ambiguous."""

    layout: Annotated[
        Literal["matrix", "pairs"] | None,
        describe_key("A square matrix, or a row of source, target and value per measurement."),
    ] = None


class RatingsOptions(TableOptions, frozen=True, kw_only=True):
    """How to parse a ratings file. Set only what the file leaves ambiguous."""

    layout: Annotated[
        Literal["long", "wide", "netflix"] | None,
        describe_key("A row per rating, a row per user, or the Netflix Prize's blocks."),
    ] = None
    user: Annotated[str | int | None, describe_key(f"The user's id: {_COLUMN_HELP}")] = None
    item: Annotated[str | int | None, describe_key(f"The item's id: {_COLUMN_HELP}")] = None
    rating: Annotated[
        str | int | None,
        describe_key(f'The rating: {_COLUMN_HELP} With "none", each row is a like.'),
    ] = None
    time: Annotated[str | int | None, describe_key(f"The rating's time: {_COLUMN_HELP}")] = None
    day_first: Annotated[bool | None, describe_key("Whether 01/02/2024 is in February.")] = None
    unrated: Annotated[
        float | Literal["none"] | None,
        describe_key('The number that marks a missing rating, or "none" if all are ratings.'),
    ] = None
