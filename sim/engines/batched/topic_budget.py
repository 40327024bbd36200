"""Which topics get the batched transport's per-peer arrays."""

from collections import Counter

from whofriends.sim.runtime.setup import EngineTuning


class TopicBudget:
    """It keeps memory proportional to the traffic, even if each peer has a topic of its own."""

    def __init__(self, tuning: EngineTuning, population: int) -> None:
        self._free_count = tuning.free_batched_topics
        self._required_messages = max(tuning.min_topic_messages, population)
        self._message_counts: Counter[str] = Counter()

    def admit_topic(self, topic: str, message_count: int) -> bool:
        """Count messages on a `topic` that is not batched yet, and return whether it now may be."""
        if self._free_count:
            self._free_count -= 1
            return True
        self._message_counts[topic] += message_count
        return self._message_counts[topic] >= self._required_messages
