"""What all the peers of one process share: the id array, `peer.shared` and world services."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from whofriends.peers.api.host import Clock
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds
from whofriends.protocol.base.isolation import isolate_value
from whofriends.protocol.base.memo_key import make_memo_key
from whofriends.protocol.wire.codec import Payload, decode_payload, freeze_value
from whofriends.sim.runtime.setup import RunSetup

_MAX_SHARED_RESULTS = 256


def create_everyone(population: int) -> PeerIds:
    """Return all peer ids, as an array that cannot be made writeable."""
    return np.frombuffer(np.arange(population, dtype=ID_DTYPE).tobytes(), ID_DTYPE)


class SharedCalls:
    """A least-recently-used cache of `peer.shared` calls."""

    def __init__(self) -> None:
        self._results: OrderedDict[Hashable, Any] = OrderedDict()

    def call_function(self, function: Callable[..., Any], arguments: tuple[Hashable, ...]) -> Any:
        key = function, make_memo_key(arguments)
        if key in self._results:
            self._results.move_to_end(key)
            return self._results[key]
        result = function(*arguments)
        # Other results are not copied: that would cost each peer what `shared` is meant to save.
        self._results[key] = result = (
            isolate_value(result) if type(result) is np.ndarray else result
        )
        if len(self._results) > _MAX_SHARED_RESULTS:
            self._results.popitem(last=False)
        return result


class WorldServices:
    """`EngineServices` for the world. `forward_broadcast` replaces delivery within this process."""

    def __init__(
        self,
        setup: RunSetup,
        clock: Clock,
        forward_broadcast: Callable[[int, Payload], None] | None = None,
    ) -> None:
        self.timeout_ms, self.phase_ms = setup.timeout_ms, setup.phase_ms
        self.retries = setup.scenario.protocol.retries
        self.network = setup.network
        self._world, self._clock, self._forward_broadcast = setup.world, clock, forward_broadcast

    @property
    def now(self) -> int:
        return self._clock.now

    def broadcast(self, sender: int, value: Any) -> None:
        payload, _ = freeze_value(value)
        if self._forward_broadcast:
            self._forward_broadcast(sender, payload)
        else:
            self._world.receive_broadcast(sender, decode_payload(payload))
