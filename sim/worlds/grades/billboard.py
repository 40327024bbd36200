"""The billboard service of one process, and its client for each peer."""

from collections.abc import Callable
from functools import partial

from whofriends.peers.api.peer import Peer
from whofriends.peers.billboard.board import Unreachable
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.constants import ModelParameters
from whofriends.protocol.billboard.page import Page
from whofriends.protocol.billboard.posts import Post
from whofriends.protocol.billboard.streams import get_stream_name
from whofriends.sim.worlds.base import EngineServices
from whofriends.sim.worlds.grades.post_store import PostStore
from whofriends.sim.worlds.grades.result_cache import ResultCache
from whofriends.sim.worlds.grades.validation import parse_grades, parse_objects

TRAFFIC_COUNTERS = ("posts", "bytes_posted", "lost_posts", "reads", "bytes_read", "delayed_reads")
# A failed read is retried once per step.
MAX_READ_RETRIES = 100


class Billboard:
    """The shared state. Step k is the interval [k × `step_ms`, (k + 1) × `step_ms`).

    A step lasts one request with all its retries, at the run's timeout.
    """

    def __init__(
        self, known: ModelParameters, services: EngineServices, counters: dict[str, Array]
    ) -> None:
        self.known = known
        self.services = services
        self.counters = counters
        self.step_ms = services.phase_ms
        self.store = PostStore(known.users, known.objects)
        self.cache = ResultCache()
        self._clients: dict[int, BoardClient] = {}

    @property
    def current_step(self) -> int:
        return self.services.now // self.step_ms

    def get_client(self, peer: Peer) -> BoardClient:
        """Return the client of this incarnation of `peer`, creating it on first use."""
        client = self._clients.get(peer.id)
        if client is None or client.peer is not peer:
            transfer_count = client.transfer_count if client else 0
            client = self._clients[peer.id] = BoardClient(self, peer, transfer_count)
        return client


class BoardClient:
    """The `Board` of one incarnation of one peer. `Board` documents the methods."""

    def __init__(self, billboard: Billboard, peer: Peer, transfer_count: int) -> None:
        self.peer = peer
        # Keys loss and latency. It continues across incarnations, so that no sample repeats.
        self.transfer_count = transfer_count
        self._billboard = billboard
        self._lag = billboard.current_step  # closed steps that the program has yet to replay
        self._phase_start_ms = 0
        self._used_slots: set[tuple[int, int]] = set()

    @property
    def _step(self) -> int:
        return self._billboard.current_step - self._lag

    def post(self, grades: Array) -> None:
        self._send_post(Post.from_vector(self._step, parse_grades(grades)))

    def post_grades(self, objects: Array, grades: Array) -> None:
        objects = parse_objects(objects, self._billboard.known.objects)
        grades = parse_grades(grades)
        if len(objects) != len(grades):
            raise ValueError(f"got {len(grades)} grades for {len(objects)} objects")
        self._send_post(Post.from_grades(self._step, objects, grades))

    async def close(self, name: str) -> Page:
        step, counters, peer_id = self._step, self._billboard.counters, self.peer.id
        self._used_slots.clear()
        if self._lag:
            self._lag -= 1
        else:
            await self._wait_for_next_step(name)
        retry_count = 0
        while not self._attempt_transfer():
            if retry_count == MAX_READ_RETRIES:
                raise Unreachable(f"the billboard was unreachable for {MAX_READ_RETRIES} steps")
            counters["delayed_reads"][peer_id] += retry_count == 0
            await self._wait_for_next_step(name)
            self._lag += 1
            retry_count += 1
        page, byte_count = self._billboard.store.read_page(step)
        counters["reads"][peer_id] += 1
        counters["bytes_read"][peer_id] += byte_count
        return page

    def tally[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        compute_result = partial(function, *arguments)
        return self._billboard.cache.get_or_compute((function, *arguments), compute_result)

    def draw[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        step = self._step

        def compute_result() -> Result:
            rng = self.peer.public_random("board", step, get_stream_name(function))
            return function(rng, *arguments)

        return self._billboard.cache.get_or_compute((step, function, *arguments), compute_result)

    def _send_post(self, post: Post) -> None:
        billboard, peer_id = self._billboard, self.peer.id
        if (post.step, post.kind) in self._used_slots:
            raise ValueError("the billboard is write-once: close the step before posting again")
        self._used_slots.add((post.step, post.kind))
        if self._lag or not billboard.store.reserve_slot(peer_id, post):
            return
        billboard.counters["posts"][peer_id] += 1
        billboard.counters["bytes_posted"][peer_id] += post.byte_count
        if self._attempt_transfer():
            billboard.services.broadcast(peer_id, post.to_bytes())
        else:
            billboard.counters["lost_posts"][peer_id] += 1

    async def _wait_for_next_step(self, phase_name: str) -> None:
        billboard = self._billboard
        if billboard.services.now != self._phase_start_ms:  # Realign phases with steps.
            await self.peer.sleep_until(billboard.current_step * billboard.step_ms)
        await self.peer.phase(phase_name)
        self._phase_start_ms = billboard.services.now

    def _attempt_transfer(self) -> bool:
        """Return whether a post or read succeeds within the run's timeout and retries."""
        services = self._billboard.services
        attempt_count = services.retries + 1
        self.transfer_count += 1
        failure_count = services.network.count_failed_transfers(
            self.peer.id, self.transfer_count, services.now, attempt_count, services.timeout_ms
        )
        return failure_count < attempt_count
