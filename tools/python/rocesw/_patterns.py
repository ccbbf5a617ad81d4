"""What one rank sends, and to whom, for each collective.

These are gloo's patterns, which agree to the byte with its TCP streams.
"""

from __future__ import annotations

import functools
from typing import Iterator, Sequence, Tuple

Sends = Tuple[Tuple[int, int], ...]  # (the peer's global rank, bytes), one for each peer
Message = Tuple[int, int, int]  # (the peer's rank in the group, bytes, how many messages)

GLOO_SEGMENT_BYTES = 1 << 20
GLOO_HEADER_BYTES = 48  # a message has one, follows an offer, and is asked for by its receiver


class Group:
    """`ranks` are the members' global ranks, and `me` is this process's place among them."""

    def __init__(self, ranks: Sequence[int], me: int) -> None:
        self.ranks = tuple(ranks)
        self.me = me


def ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def gloo_ring(op: str, size: int, item: int, n: int, me: int, root: int) -> Iterator[Message]:
    """The buffer is cut into segments, a run of them for each rank, and they go to the left."""
    if op == "reduce":
        segment = ceiling(min(ceiling(size, 2 * n), GLOO_SEGMENT_BYTES), item) * item
        run = max(ceiling(ceiling(size, segment), n), 2)
    else:
        run = max(ceiling(ceiling(size, GLOO_SEGMENT_BYTES), n), 2)
        segment = ceiling(ceiling(size, run * n), item) * item

    def share(rank: int) -> int:
        return max(0, min(run * segment, size - rank % n * run * segment))

    def all_but(rank: int) -> Message:
        return me - 1, size - share(rank), ceiling(size, segment) - ceiling(share(rank), segment)

    yield all_but(me)
    yield (root, share(me), 1) if op == "reduce" else all_but(me - 1)


def gloo_messages(op: str, sizes: Sequence[int], item: int, n: int, me: int,
                  root: int) -> Iterator[Message]:
    if op in ("all_reduce", "reduce", "reduce_scatter"):  # the last is done by all-reduces
        for size in filter(None, sizes):
            yield from gloo_ring(op, size, item, n, me, root)
    elif op == "all_gather":
        yield me + 1, sum(sizes) * (n - 1), 2 * (n - 1) * len(sizes)
    elif op == "broadcast":  # a binomial tree
        place = (me - root) % n
        for level in range(place.bit_length(), n.bit_length()):
            if place + (1 << level) < n:
                yield me + (1 << level), sum(sizes), len(sizes)
    else:
        yield from direct_messages(op, sizes, me, root)


def direct_messages(op: str, sizes: Sequence[int], me: int, root: int) -> Iterator[Message]:
    if op in ("send", "gather"):
        yield root, sum(sizes), 1
    elif op == "all_to_all" or (op == "scatter" and me == root):
        for peer, size in enumerate(sizes):
            yield peer, size, 1


@functools.lru_cache(maxsize=4096)
def sends(group: Group, op: str, sizes: tuple[int, ...], item: int = 1, root: int = 0) -> Sends:
    """This rank's part in `op`. `root` is a rank in the group; for a send, the receiver.

    `sizes` has the bytes of each input, whose elements have `item` bytes. For a scatter and an
    all-to-all there is one input for each member.
    """
    n = len(group.ranks)

    def bytes_to_peers(me: int) -> dict[int, tuple[int, int]]:
        totals: dict[int, tuple[int, int]] = {}
        for peer, size, count in gloo_messages(op, sizes, item, n, me, root):
            if size and peer % n != me:
                before = totals.get(peer % n, (0, 0))
                totals[peer % n] = before[0] + size, before[1] + count
        return totals

    def framing(peer: int, count: int) -> int:
        """Requests for a peer's messages are counted only where data goes its way as well."""
        asked = 1 if op == "all_to_all" else bytes_to_peers(peer).get(group.me, (0, 0))[1]
        return (2 * count + asked) * GLOO_HEADER_BYTES

    return tuple((group.ranks[peer], size + framing(peer, count))
                 for peer, (size, count) in bytes_to_peers(group.me).items())
