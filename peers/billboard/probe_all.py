"""The trivial baseline: m probes and no errors."""

from whofriends.peers.billboard.user import User
from whofriends.protocol.base.types import Array
from whofriends.protocol.billboard.bits import pack_bits


async def probe_all(user: User) -> Array:
    """Probe every object, and return the packed grades."""
    estimate = pack_bits(user.probe(user.all_objects))
    await user.board.close("probe everything")
    return estimate
