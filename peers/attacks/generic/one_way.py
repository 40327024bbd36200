"""Tampering with the `send` and `tell` calls of Byzantine peers, whatever program they run."""

import dataclasses
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from whofriends.peers.api.attack import Attack, View
from whofriends.peers.api.host import Host, TargetSet
from whofriends.protocol.base.ids import ID_DTYPE, PeerIds


class OneWayAttack(Attack, ABC):
    """An attack that replaces or drops each one-way message to a victim."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._is_victim = np.bincount(view.victims, minlength=view.population) > 0
        self._call_counts = Counter[int]()  # by sender, so that no engine's order matters

    @abstractmethod
    def forge_messages(
        self, sender: int, number: int, victims: PeerIds
    ) -> Iterable[tuple[PeerIds, object]]:
        """Return (targets, value) pairs to send in place of one call's messages to `victims`.

        `number` distinguishes the calls of one sender.
        """

    def wrap_host(self, host: Host) -> Host:
        def transmit(sender: int, ids: PeerIds, topic: str, value: Any) -> None:
            host.tell(sender, ids.tolist() if host.has_link_queues else ids, topic, value)

        def send(sender: int, target: int, topic: str, value: Any) -> None:
            if self._is_victim[target]:
                tell(sender, [target], topic, value)
            else:
                host.send(sender, target, topic, value)

        def tell(sender: int, targets: TargetSet, topic: str, value: Any) -> None:
            ids = np.asarray(targets, ID_DTYPE)
            ids = ids[ids != sender]
            is_victim = self._is_victim[ids]
            if not is_victim.any():
                host.tell(sender, targets, topic, value)
                return
            if not is_victim.all():
                transmit(sender, ids[~is_victim], topic, value)
            victims = ids[is_victim]
            self.has_acted = True
            self.view.truth.fault_counts["lies"] += len(victims)
            number = self._call_counts[sender] = self._call_counts[sender] + 1
            for receivers, forged in self.forge_messages(sender, number, victims):
                transmit(sender, receivers, topic, forged)

        return dataclasses.replace(host, send=send, tell=tell)
