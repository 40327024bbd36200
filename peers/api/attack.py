"""The parts of a Byzantine behaviour, and the `[[byzantine]]` keys that all of them share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any, NamedTuple, cast

from whofriends.peers.api.host import Host, WorldAccess
from whofriends.peers.api.peer import Peer, Program
from whofriends.peers.api.proxy import PeerProxy
from whofriends.protocol.base.ids import PeerIds
from whofriends.protocol.base.settings import Duration, SettingsTable, describe_key


class Reply(Enum):
    TRUTH = "reply as an honest peer would"
    SILENCE = "do not reply"


TRUTH, SILENCE = Reply.TRUTH, Reply.SILENCE


class PerPeerReplies(list[Any]):
    """A different reply for each of `Request.attackers`, in their order."""


class Request(NamedTuple):
    """One request, as it reaches some of an attack's Byzantine peers."""

    asker: int
    attackers: PeerIds
    topic: str
    payload: Any
    number: int  # distinguishes the requests of one asker, and so can seed a forged reply
    asked_ms: int


@dataclass(frozen=True)
class View[Truth = Any]:
    """What an attack knows. It is the worst case: `truth` is the whole world."""

    truth: Truth
    liars: PeerIds  # the attack's Byzantine peers
    victims: PeerIds
    population: int
    key: int  # a seed for this attack alone
    _honest_programs: Sequence[Program] = field(repr=False)  # by peer
    _get_state: Callable[[], dict[Any, Any]] = field(repr=False)

    @property
    def state(self) -> dict[Any, Any]:
        """A dict that this attack's programs share, which lasts for the whole run.

        Raise BadSetting in a reply function, and in a run with several workers.
        """
        return self._get_state()

    async def run_honest_program(self, peer: Peer | PeerProxy) -> Any:
        """Run the program that `peer` would run if it were honest, and return its output."""
        return await self._honest_programs[peer.id](cast(Peer, peer))


class Attack:
    """The behaviour of a group of Byzantine peers. Each method's default is honest.

    An attack that acts other than through its replies sets `has_acted` when it does. Otherwise
    the summary reports that it never fired.
    """

    def __init__(self, view: View) -> None:
        self.view = view
        self.has_acted = False

    def forge_reply(self, request: Request) -> Any:
        """Return one reply for all attackers, or `PerPeerReplies`. A reply may be TRUTH or SILENCE.

        Only victims' requests come here. A peer's reply must not depend on which others are asked
        with it, nor on earlier calls: engines group and order the calls differently.
        """
        return TRUTH

    def wrap_program(self, honest: Program) -> Program:
        """Return what a Byzantine peer runs. A different program restarts it at activation."""
        return honest

    def wrap_host(self, host: Host) -> Host:
        """Return the host of a Byzantine peer. It applies at activation, without a restart."""
        return host

    def wrap_byzantine_access(self, world_access: WorldAccess) -> WorldAccess:
        """Return the false observations that a Byzantine peer's program gets and passes on."""
        return world_access

    def wrap_victim_access(self, world_access: WorldAccess) -> WorldAccess:
        """Return the victims' observations, for attacks that manipulate polls."""
        return world_access


Share = Annotated[float, describe_key("A fraction of all peers.", gt=0, le=1)]


class AttackSettings(SettingsTable, frozen=True, kw_only=True):
    share: Annotated[
        Share | None,
        describe_key("The fraction of all peers that are Byzantine, selected at random."),
    ] = None
    peers: Annotated[tuple[int, ...] | None, describe_key("Their ids, instead of a share.")] = None
    victims: Annotated[
        Share | tuple[int, ...] | None,
        describe_key("The peers that they attack: a fraction, or ids. By default, all."),
    ] = None
    start: Annotated[
        Duration, describe_key("When the attack starts. The peers are honest until then.")
    ] = Duration(0)

    def is_stateful(self) -> bool:
        """Return whether the attack may use `view.state`. Forged replies must not depend on it."""
        return False

    def requires_shared_state(self) -> bool:
        """Return whether the attack is known, before it runs, to use `view.state`."""
        return False

    @abstractmethod
    def create_attack(self, view: View) -> Attack:
        """Return the attack. Raise BadSetting if a key does not fit the world."""
