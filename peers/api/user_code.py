"""Settings of user-defined protocols and attacks, each of which is a single function."""

import dataclasses
import dis
import inspect
from collections.abc import Callable
from itertools import pairwise
from types import CodeType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from whofriends.peers.api.attack import Attack, AttackSettings, PerPeerReplies, Request, View
from whofriends.peers.api.host import AnyCoroutine, Host
from whofriends.peers.api.parameters import bind_parameters
from whofriends.peers.api.peer import Peer, Program
from whofriends.peers.api.settings import ProtocolSettings, RunContext
from whofriends.protocol.base.rng import create_rng


class Question(NamedTuple):
    """A request as one Byzantine peer, `liar`, receives it."""

    liar: int
    asker: int
    topic: str
    payload: Any
    asked_ms: int
    key: tuple[int, int]

    def random(self) -> np.random.Generator:
        """Return a generator seeded by this request alone, so all engines get the same reply."""
        return create_rng(*self.key, self.liar, self.asker)


class UserDefinedSettings:
    """Mixin for settings that have a field for each of `parameter_names` of a user's `function`."""

    __slots__ = ()
    leading_parameters: ClassVar[tuple[str, ...]]  # passed by the engine, and not scenario keys
    is_async: ClassVar[bool]
    function: ClassVar[Any] = None
    parameter_names: ClassVar[tuple[str, ...]] = ()

    def _bind_function(self) -> Callable[..., Any]:
        parameters = {name: getattr(self, name) for name in self.parameter_names}
        return bind_parameters(self.function, parameters)


class UserDefinedProtocolSettings(ProtocolSettings, UserDefinedSettings, frozen=True, kw_only=True):
    leading_parameters = ("peer",)
    is_async = True

    def create_program(self, context: RunContext) -> Program:
        return self._bind_function()


class UserDefinedAttackSettings(AttackSettings, UserDefinedSettings, frozen=True, kw_only=True):
    leading_parameters = ("question", "view")
    is_async = False

    def create_attack(self, view: View) -> Attack:
        return _ReplyFunctionAttack(view, self._bind_function())


class UserDefinedProgramAttackSettings(
    AttackSettings, UserDefinedSettings, frozen=True, kw_only=True
):
    leading_parameters = ("peer", "view")
    is_async = True

    def is_stateful(self) -> bool:
        return True

    def requires_shared_state(self) -> bool:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        _, view_name, *_ = inspect.signature(self.function).parameters
        return code is not None and _reads_attribute(code, view_name, "state")

    def create_attack(self, view: View) -> Attack:
        return _ProgramAttack(view, self._bind_function())


class _ReplyFunctionAttack(Attack):
    """Calls `create_reply` once for each Byzantine peer that a request is sent to."""

    def __init__(self, view: View, create_reply: Callable[[Question, View], object]) -> None:
        super().__init__(view)
        self._create_reply = create_reply

    def forge_reply(self, request: Request) -> PerPeerReplies:
        asker, byzantine_ids, topic, payload, request_id, asked_ms = request
        key = (self.view.key, request_id)
        return PerPeerReplies(
            self._create_reply(Question(peer_id, asker, topic, payload, asked_ms, key), self.view)
            for peer_id in byzantine_ids.tolist()
        )


class _ProgramAttack(Attack):
    """Runs `program` on each Byzantine peer, in place of the honest program."""

    def __init__(self, view: View, program: Callable[[Peer, View], AnyCoroutine]) -> None:
        super().__init__(view)
        self._program = program

    def wrap_program(self, honest: Program) -> Program:
        return self._start_program

    def wrap_host(self, host: Host) -> Host:
        # A batched `compute` lets other peers step first, which `view.state` would reveal.
        return dataclasses.replace(host, compute=_call_kernel)

    def _start_program(self, peer: Peer) -> AnyCoroutine:
        self.has_acted = True
        return self._program(peer, self.view)


async def _call_kernel(peer: int, kernel: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return kernel(*arguments)


def _reads_attribute(code: CodeType, variable: str, attribute: str) -> bool:
    """Return whether `code`, or a closure within it, has the expression `variable.attribute`."""
    for load, access in pairwise(dis.get_instructions(code)):
        if access.opname == "LOAD_ATTR" and access.argval == attribute:
            # A fused instruction has two operands, and leaves the last on top of the stack.
            name = load.argval[-1] if isinstance(load.argval, tuple) else load.argval
            if name == variable and load.opname != "LOAD_ATTR":
                return True
    return any(
        _reads_attribute(inner, variable, attribute)
        for inner in code.co_consts
        if isinstance(inner, CodeType) and variable in inner.co_freevars
    )
