"""The `[world]` table of a user's `World` or `WorldSettings` subclass."""

from functools import partial
from typing import Any, ClassVar

import msgspec

from whofriends.peers.api.parameters import bind_parameters
from whofriends.protocol.base.errors import BadSetting
from whofriends.sim.scenario.user_code import declare_parameters, read_parameters
from whofriends.sim.worlds.base import World, WorldSettings
from whofriends.sim.worlds.noise import NoiseSettings
from whofriends.sim.worlds.polls import POLL_NOISE_KEYS
from whofriends.sim.worlds.user_world import (
    call_before_run,
    prepare_world,
    validate_world_class,
    validate_world_size,
)


class _ConstructorSettings(WorldSettings, frozen=True, kw_only=True):
    """Has a field for each of `parameter_names` of the constructor `function`."""

    function: ClassVar[Any]
    parameter_names: ClassVar[tuple[str, ...]]

    def validate_keys(self) -> None:
        if isinstance(peer_count := getattr(self, "peers", None), int | float | str):
            validate_world_size(peer_count, "world.peers")

    def estimate_size(self) -> tuple[int, float, float]:
        peer_count = getattr(self, "peers", None)
        return peer_count if isinstance(peer_count, int) else 0, 0.0, 0.0

    def build_world(self, seed: int, noise: NoiseSettings) -> World:
        parameters = {name: getattr(self, name) for name in self.parameter_names}
        construct = bind_parameters(self.function, parameters | {"seed": seed})
        world = call_before_run(f"{self.function.__name__}.__init__", construct)
        return prepare_world(world, seed, noise)


def create_world_settings_type(definition: object, key: str) -> type[WorldSettings]:
    """Return the settings type of the class `definition`. Raise `BadSetting` if it is invalid."""
    if isinstance(definition, type) and issubclass(definition, World):
        return _derive_from_constructor(definition, key)
    if isinstance(definition, type) and issubclass(definition, WorldSettings):
        return _add_checks(definition, key)
    name = getattr(definition, "__name__", repr(definition))
    raise BadSetting(key, f"{name} must be a subclass of whofriends.World or WorldSettings")


def _derive_from_constructor(world_class: type[World], key: str) -> type[WorldSettings]:
    validate_world_class(world_class)
    parameters = {parameter.name: parameter for parameter in read_parameters(world_class)}
    if world_class.__init__ is World.__init__:
        del parameters["noise"]
    is_positional = any(item.kind is item.POSITIONAL_ONLY for item in parameters.values())
    if parameters.pop("seed", None) is None or is_positional:
        raise BadSetting(
            key,
            f"{world_class.__name__}.__init__ must take `seed` and its keys by name, "
            "as in (self, peers: int, seed: int)",
        )
    settings_type = declare_parameters(
        world_class, list(parameters.values()), _ConstructorSettings, key
    )
    settings_type.noise_keys = POLL_NOISE_KEYS if hasattr(world_class, "compare_peers") else ()
    return settings_type


def _add_checks(settings_type: type[WorldSettings], key: str) -> type[WorldSettings]:
    """Return a subclass that reports the exceptions of `settings_type`, and checks its world."""
    name = settings_type.__name__
    if settings_type.build_world is WorldSettings.build_world:
        raise BadSetting(key, f"{name} is missing the method build_world(self, seed, noise)")
    call_before_run(
        f"reading the fields of {name}", partial(msgspec.inspect.type_info, settings_type)
    )

    def call_method(method_name: str, *arguments: object) -> Any:
        method = getattr(settings_type, method_name)
        return call_before_run(f"{name}.{method_name}", partial(method, *arguments))

    namespace = {
        "validate_keys": lambda self: call_method("validate_keys", self),
        "estimate_size": lambda self: call_method("estimate_size", self),
        "build_world": lambda self, seed, noise: prepare_world(
            call_method("build_world", self, seed, noise), seed, noise
        ),
        "__doc__": settings_type.__doc__,
    }
    return msgspec.defstruct(name, [], bases=(settings_type,), namespace=namespace)  # type: ignore[return-value]
