"""The scenario format as JSON Schema draft 7, the version that TOML editors support."""

import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect as types

from whofriends.peers.api.attack import AttackSettings
from whofriends.peers.api.settings import ProtocolSettings
from whofriends.protocol.base.settings import DataSource, Duration, UserFunction
from whofriends.sim.scenario.catalog import Catalog, SettingsTypes
from whofriends.sim.scenario.registry import Registry
from whofriends.sim.scenario.schema import ScenarioKeys
from whofriends.sim.scenario.serialization import SettingsSerializer
from whofriends.sim.worlds.base import WorldSettings

Schema = dict[str, Any]
USER_DEFINED_TITLE = "user-defined"
_TIME_PATTERN = r"^(\s*(\d+(\.\d*)?|\.\d+)\s*[A-Za-z]+\s*)+$|^0$"
_FUNCTION_SCHEMA = {"title": "function", "type": "string", "pattern": r"^.+:[^:\s]+$"}
_CUSTOM_SCHEMAS: dict[type, Schema] = {
    # Zero is the only time without a unit.
    Duration: {
        "title": "time",
        "type": ["string", "integer"],
        "pattern": _TIME_PATTERN,
        "minimum": 0,
        "maximum": 0,
    },
    UserFunction: _FUNCTION_SCHEMA,
    DataSource: {"title": "file", "type": "string"},
    Path: {"title": "file", "type": "string"},
}
_SCALAR_TYPES = {
    types.BoolType: "boolean",
    types.FloatType: "number",
    types.IntType: "integer",
    types.StrType: "string",
}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def build_json_schema(registry: Registry) -> Schema:
    """Return the schema of a scenario over the kinds in `registry` and the installed plugins.

    Constraints between keys, such as a resolution below half the ring, are left to the loader.
    Raise `BadInput` if a plugin is broken or clashes.
    """
    catalog = Catalog(registry)
    catalog.check_plugins()
    families = catalog.group_worlds_by_family()
    definitions = {"world": _describe_kinds(catalog.load_worlds(), WorldSettings)}
    for family in families:
        protocols, attacks = catalog.load_protocols(family), catalog.load_attacks(family)
        definitions[f"{family}-protocol"] = _describe_kinds(protocols, ProtocolSettings)
        definitions[f"{family}-attack"] = _describe_kinds(attacks, AttackSettings)
    root = _describe_table(ScenarioKeys)
    properties = root["properties"]
    properties["engine"]["enum"] = list(registry.engines)
    kind_tables = {"world": _reference_any(["world"])} | _describe_families(list(families))
    for key, schema in kind_tables.items():
        properties[key] = {"description": properties[key]["description"], **schema}
    group_keys = properties["group"]["items"]["properties"]
    description = group_keys["protocol"]["description"]
    group_keys["protocol"] = {
        "title": "kind, or table",
        "description": description,
        **_describe_group_protocol(properties["protocol"]),
    }
    family_rules = [
        {
            "if": {
                "required": ["world"],
                "properties": {"world": {"properties": {"kind": _match_worlds(family, worlds)}}},
            },
            "then": {"properties": _restrict_to_family(family)},
        }
        for family, worlds in families.items()
    ]
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "whofriends scenario"}
    return header | root | {"allOf": family_rules, "definitions": definitions}


def _match_worlds(family: str, worlds: list[str]) -> Schema:
    named = {"enum": worlds}
    return {"anyOf": [named, _FUNCTION_SCHEMA]} if family == WorldSettings.family else named


def _describe_table(settings_type: type[msgspec.Struct], kind: str | None = None) -> Schema:
    """Return the schema of a table. `kind` selects it in a union, and defaults to its tag."""
    declared = types.type_info(settings_type)
    assert isinstance(declared, types.StructType)
    kind = kind or (str(declared.tag) if declared.tag else None)
    discriminator = {"kind": {"const": kind}} if kind else {}
    fields = {field.encode_name: _describe_field(field) for field in declared.fields}
    required = [field.encode_name for field in declared.fields if field.required]
    summary = inspect.cleandoc(vars(settings_type).get("__doc__") or "").partition("\n\n")[0]
    return {
        **_drop_none({"title": kind, "description": summary.replace("\n", " ") or None}),
        "type": "object",
        "properties": discriminator | fields,
        "required": [*discriminator, *required],
        "additionalProperties": False,
    }


def _describe_families(families: list[str]) -> Schema:
    attack = _reference_any([f"{family}-attack" for family in families])
    return {
        "protocol": _reference_any([f"{family}-protocol" for family in families]),
        "byzantine": {"type": "array", "items": attack},
    }


def _restrict_to_family(family: str) -> Schema:
    tables = _describe_families([family])
    group = {"properties": {"protocol": _describe_group_protocol(tables["protocol"])}}
    return tables | {"group": {"type": "array", "items": group}}


def _describe_group_protocol(protocol: Schema) -> Schema:
    without_kind = {"type": "object", "not": {"required": ["kind"]}}
    return {"anyOf": [{"type": "string"}, without_kind, *protocol["anyOf"]]}


def _reference_any(names: list[str]) -> Schema:
    return {"anyOf": [{"$ref": f"#/definitions/{name}"} for name in names]}


def _describe_kinds(kinds: SettingsTypes, user_base: type[msgspec.Struct]) -> Schema:
    options = [_describe_table(settings_type, kind) for kind, settings_type in kinds.items()]
    # The parameters of the function or the constructor are additional keys.
    user_defined = _describe_table(user_base, USER_DEFINED_TITLE)
    user_defined["properties"]["kind"] = _FUNCTION_SCHEMA
    return {"anyOf": [*options, user_defined | {"additionalProperties": True}]}


def _describe_field(field: types.Field) -> Schema:
    has_factory = field.default_factory is not msgspec.NODEFAULT
    default = field.default_factory() if has_factory else field.default
    schema = _describe_type(field.type)
    if default is not msgspec.NODEFAULT:
        with suppress(TypeError, ValueError):  # a plugin's default may be any object
            value = SettingsSerializer({}).serialize_value(default, field.name)
            schema.setdefault("default", json.loads(json.dumps(value, allow_nan=False)))
    return _drop_none(schema)


def _describe_type(declared: types.Type) -> Schema:
    match declared:
        case types.Metadata():
            return _describe_type(declared.type) | (declared.extra_json_schema or {})
        case types.UnionType():
            members = (item for item in declared.types if not isinstance(item, types.NoneType))
            options = list(map(_describe_type, members))
            return options[0] if len(options) == 1 else {"anyOf": options}
        case types.StructType():
            return _describe_table(declared.cls)
        case types.CustomType():
            bases = getattr(declared.cls, "__mro__", ())
            return dict(next(filter(None, map(_CUSTOM_SCHEMAS.get, bases)), {}))
        case types.LiteralType():
            return {"enum": list(declared.values)}
        case types.VarTupleType() | types.ListType():
            lengths = _drop_none({"minItems": declared.min_length, "maxItems": declared.max_length})
            return {"type": "array", "items": _describe_type(declared.item_type), **lengths}
    if type(declared) not in _SCALAR_TYPES:  # a plugin's parameter, which the loader checks
        return {}
    bounds = {name: getattr(declared, bound, None) for bound, name in _BOUNDS.items()}
    return {"type": _SCALAR_TYPES[type(declared)], **_drop_none(bounds)}


def _drop_none(schema: Schema) -> Schema:
    return {key: value for key, value in schema.items() if value is not None}
