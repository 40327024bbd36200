"""Renders docs/scenario-reference.md from the JSON Schema."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from whofriends.schema.json_schema import USER_DEFINED_TITLE, Schema, build_json_schema
from whofriends.sim.scenario.catalog import Catalog
from whofriends.sim.scenario.overrides import format_toml_value
from whofriends.sim.scenario.registry import Registry

_INTRODUCTION = """\
# Scenario reference

Every key of a scenario. `whofriends schema --markdown` generates this page from the declarations
that the loader validates scenarios against.

`whofriends schema > scenario.schema.json` writes the same as JSON Schema. An editor that uses
Taplo, such as VS Code with Even Better TOML, then completes and validates a scenario whose first
line is `#:schema ./scenario.schema.json`.

| Value | Written as |
|---|---|
| time | A string with a unit: `"250ms"`, `"1.5s"`, `"2min"`, `"1h 30min"` |
| file | A path, relative to the scenario's file; see [data files](files.md) |
| function | `"file.py:function"`, relative to the scenario's file |

A dotted key is inside a table: `burst.share` under `[network]` is `burst = { share = 0.1, ... }`.
Unknown keys, and keys that would have no effect, are rejected."""
_SIGNATURES = {
    "protocol": "an `async def` that takes `peer`",
    "attack": "a `def` of `question` and `view`, or an `async def` of `peer` and `view`",
}
_USER_WORLD_TEXT = """\
`kind` is one of those below, or `"file.py:Class"` for [your own world](worlds.md). The parameters
of its constructor are then keys of this table."""
_TYPE_NAMES = {"object": "table", "boolean": "`true` or `false`"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_KIND_TABLES = ("world", "protocol", "byzantine")


class _KeyRow(NamedTuple):
    key: str
    value_type: str
    default: str
    description: str


def render_reference(registry: Registry) -> str:
    """Return the Markdown page that lists every key of the kinds in `registry`."""
    schema = build_json_schema(registry)
    properties, definitions = schema["properties"], schema["definitions"]
    tables = [key for key in properties if key in _KIND_TABLES or _get_subtables(properties[key])]
    families = Catalog(registry).group_worlds_by_family()
    scalars = {key: value for key, value in properties.items() if key not in tables}
    blocks = [_INTRODUCTION, "## Top level", _render_table({"properties": scalars})]
    for key in tables:
        is_list = properties[key].get("type") == "array"
        blocks += [
            f"## `[[{key}]]`" if is_list else f"## `[{key}]`",
            properties[key]["description"],
        ]
        if key == "world":
            *worlds, _ = definitions["world"]["anyOf"]  # the last is user-defined
            blocks += [_USER_WORLD_TEXT, *_render_kinds(worlds, "", {})]
        elif key in _KIND_TABLES:
            category = "protocol" if key == "protocol" else "attack"
            blocks += _render_families(definitions, category, families)
        elif len(options := _get_subtables(properties[key])) > 1:
            blocks += _render_kinds(options, "", {})
        else:
            blocks.append(_render_table(options[0]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _render_families(
    definitions: Schema, category: str, families: dict[str, list[str]]
) -> Iterator[str]:
    options = {family: definitions[f"{family}-{category}"]["anyOf"] for family in families}
    first, *others = options.values()
    universal = [option for option in first if all(option in other for other in others)]
    user_defined = next(option for option in universal if option["title"] == USER_DEFINED_TITLE)
    common_keys = user_defined["properties"]
    yield (
        f'`kind` is one of those below, or `"file.py:function"` for {_SIGNATURES[category]}. Its '
        "other parameters are then keys of this table. Every kind has these keys:"
    )
    yield _render_table(user_defined)
    built_in = [option for option in universal if option is not user_defined]
    yield from _render_kinds(built_in, " in any world", common_keys)
    for family, worlds in families.items():
        specific = [option for option in options[family] if option not in universal]
        yield from _render_kinds(specific, f" in {_join_words(worlds)} worlds", common_keys)


def _render_kinds(options: list[Schema], title_suffix: str, common_keys: Schema) -> Iterator[str]:
    for option in options:
        keys = option["properties"]
        specific = {key: schema for key, schema in keys.items() if common_keys.get(key) != schema}
        yield f"### `{option['title']}`{title_suffix}"
        yield option.get("description", "")
        yield _render_table(option | {"properties": specific}) or "It has no other keys."


def _render_table(table: Schema) -> str:
    rows = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in _list_rows(table, "")]
    header = "| Key | Value | Default | Meaning |\n|---|---|---|---|"
    return "\n".join([header, *(f"| {row} |" for row in rows)]) if rows else ""


def _list_rows(table: Schema, prefix: str) -> Iterator[_KeyRow]:
    for key, schema in table["properties"].items():
        if key == "kind":
            continue
        default = "required" if key in table.get("required", ()) else ""
        if schema.get("default", []) not in ([], {}):
            default = _format_literal(schema["default"])
        description = schema.get("description", "")
        yield _KeyRow(f"`{prefix}{key}`", _format_type(schema), default, description)
        # A key that several kinds share is listed once.
        kinds_by_row: dict[_KeyRow, list[str]] = {}
        for subtable in _get_subtables(schema):
            for row in _list_rows(subtable, f"{prefix}{key}."):
                kinds_by_row.setdefault(row, []).extend(filter(None, [subtable.get("title")]))
        for row, kinds in kinds_by_row.items():
            yield row._replace(key=f"{row.key} ({', '.join(kinds)})") if kinds else row


def _get_subtables(schema: Schema) -> list[Schema]:
    options = schema.get("anyOf", [schema.get("items", schema)])
    return [option for option in options if "properties" in option]


def _format_type(schema: Schema) -> str:
    if kinds := [table["title"] for table in _get_subtables(schema) if "title" in table]:
        return f"table whose `kind` is {_join_words(map(_format_literal, kinds), 'or')}"
    if "title" in schema:
        return schema["title"]
    if "anyOf" in schema:
        return ", or ".join(map(_format_type, schema["anyOf"]))
    if "enum" in schema:
        return _join_words(map(_format_literal, schema["enum"]), "or")
    if "type" not in schema:
        return "any"
    if schema["type"] == "array":
        length = schema["minItems"] if schema.get("minItems") == schema.get("maxItems", 0) else ""
        return f"list{length and f' of {length}'} (each {_format_type(schema['items'])})"
    limits = ((sign, schema[name]) for name, sign in _BOUNDS.items() if name in schema)
    bounds = [f"{sign} {limit if limit % 1 else int(limit):,}" for sign, limit in limits]
    return f"{_TYPE_NAMES.get(schema['type'], schema['type'])} {' and '.join(bounds)}".strip()


def _format_literal(value: object) -> str:
    return f"`{format_toml_value(value)}`"


def _join_words(words: Iterable[str], conjunction: str = "and") -> str:
    *leading, last = words
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last
