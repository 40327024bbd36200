"""The topics that a run has used."""

from whofriends.protocol.wire.codec import get_topic_size
from whofriends.sim.network.traffic import Traffic

MAX_TOPICS = 10_000


class Topic:
    __slots__ = ("counters", "counts", "name", "size")

    def __init__(self, name: str, traffic: Traffic) -> None:
        self.size = get_topic_size(name)  # what the topic adds to each message, in bytes
        self.name = str(name)
        self.counts = traffic.get_topic_counts(self.name)
        self.counters = self.counts.data  # the same memory, which Python updates faster


class TopicTable(dict[str, Topic]):
    """Looking up a new name validates it, and raises TypeError or ValueError."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic

    def __missing__(self, name: str) -> Topic:
        if len(self) >= MAX_TOPICS:
            raise ValueError(f"a run has at most {MAX_TOPICS:,} topics: put details in the value")
        topic = self[name] = Topic(name, self._traffic)
        return topic
