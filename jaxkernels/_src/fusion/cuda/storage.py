"""Gives each local array a home: its thread's own memory, shared memory, or XLA's workspace.

The compiler keeps a thread's array in registers if every index into it is a constant, and else on
the stack. The driver reserves stacks for all the threads that the GPU can hold, outside XLA, so
only a little goes there. A team has shared memory in place of stacks.
"""

import bisect
import collections
import dataclasses
import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from jaxkernels._src.fusion.cuda import fences, routines
from jaxkernels._src.fusion.lanes import ir, memory
from jaxkernels._src.fusion.lanes.ir import Array, Scalar
from jaxkernels._src.routing import cuda_fusion as routing

_MOST_IN_REGISTERS = 160  # Entries, as in csrc/cuda/fused/device/group.h.


class Home(NamedTuple):
    in_shared: bool
    offset: int  # In one member's share of its warp's shared memory, or of a slot of the workspace.


@dataclasses.dataclass(frozen=True)
class Storage:
    # Of arrays, and of the scalars that a suspended group keeps. The others are a thread's own.
    homes: dict[Array | Scalar, Home]
    lane_bytes: int  # Of the workspace, for each member.
    shared_bytes: int  # For each warp. It starts with the routines' scratch.
    saved: list[list[Scalar]]  # At each vote, in program order.
    fences: Collection[Any] = ()

    def is_common(self, array: Array) -> bool:
        """Whether all the threads of a team would see it."""
        return array in self.homes or not array.is_local

    def is_far(self, array: Array) -> bool:
        """Whether it is in one of the call's buffers, or in the workspace."""
        home = self.homes.get(array)
        return array.buffer is not None or bool(home and not home.in_shared)

    def overlap(self, x: Array, y: Array) -> bool:
        if x not in self.homes or y not in self.homes:
            return x is y
        (here, start), (there, other) = self.homes[x], self.homes[y]
        return here == there and start < other + _bytes(y) and other < start + _bytes(x)


def _computed_indices(body: ir.Block, width: int, team: int) -> set[Array]:
    """The arrays that cannot be in registers."""
    found = set()
    for item in body.walk():
        if isinstance(item, Scalar) and item.op == "load" and item.args[0].op != "const":
            found.add(item.detail[0])
        elif isinstance(item, ir.Store) and item.index.op != "const":
            found.add(item.array)
        elif isinstance(item, ir.Routine) and routines.Use(item, width, team).computes_indices:
            found.update(item.reads(), item.writes())
        elif isinstance(item, ir.Declare | ir.Transfer):
            by_team = team > 1 and isinstance(item, ir.Transfer)
            found.update([item.array] * (by_team or item.array.size > _MOST_IN_REGISTERS))
        elif isinstance(item, ir.Loop) and item.shared:
            found.update(x.array for x in item.body.walk() if isinstance(x, ir.Store))
    return found


def _bytes(array: Array) -> int:
    return array.size * array.dtype.itemsize


def _pack(
    lifetimes: memory.Lifetimes, chosen: Collection[Any], team: int, start: int
) -> tuple[dict[Any, int], int]:
    """Their offsets, and where the last ends."""
    # Members do not wait for each other, so only entries of one size may share a place.
    requests = collections.defaultdict(list)
    for thing in filter(set(chosen).__contains__, lifetimes.spans):
        entries = max(thing.size, 1) if isinstance(thing, Array) else team
        requests[thing.dtype.itemsize].append((lifetimes.spans[thing], entries, thing))
    offsets = {}
    for itemsize in sorted(requests, reverse=True):
        starts, entries = memory.first_fit(requests[itemsize], 0, 1)
        offsets.update({thing: start + itemsize * first for thing, first in starts.items()})
        start += itemsize * entries
    return offsets, -(-start // 8) * 8


def _scratch_bytes(body: ir.Block, width: int, team: int) -> int:
    uses = (routines.Use(item, width, team) for item in body.walk() if isinstance(item, ir.Routine))
    return max((use.scratch_bytes for use in uses), default=0)


def _stack_count(arrays: Sequence[Array]) -> int:
    return bisect.bisect(list(itertools.accumulate(map(_bytes, arrays))), routing.MOST_STACK_BYTES)


def allocate(body: ir.Block, width: int, team: int, shared_room: int, suspends: bool) -> Storage:
    """`shared_room` is the most shared memory that a warp should take."""
    lifetimes, computed = memory.Lifetimes(body), _computed_indices(body, width, team)
    things = [x for x in lifetimes.spans if isinstance(x, Scalar) or x.is_local]
    kept = dict.fromkeys(x for x in things if suspends and lifetimes.outlives_vote(x))
    # The smallest are the nearest.
    arrays = sorted((x for x in things if x in computed and x not in kept), key=_bytes)
    homes, shared_bytes = dict[Array | Scalar, Home](), 0
    if team == 1:
        near = _stack_count(arrays)
    else:
        scratch, counts = _scratch_bytes(body, width, team), range(1, len(arrays) + 1)
        room = max(shared_room // width, scratch)
        near = bisect.bisect(
            counts, room, key=lambda count: _pack(lifetimes, arrays[:count], team, scratch)[1]
        )
        offsets, shared_bytes = _pack(lifetimes, arrays[:near], team, scratch)
        homes.update({array: Home(True, offset) for array, offset in offsets.items()})
    offsets, lane_bytes = _pack(lifetimes, [*kept, *arrays[near:]], team, 0)
    homes.update({thing: Home(False, offset) for thing, offset in offsets.items()})

    spans = [(x, range(*lifetimes.spans[x])) for x in kept if isinstance(x, Scalar)]
    saved = [[x for x, span in spans if vote in span] for vote in lifetimes.votes]
    storage = Storage(homes, lane_bytes, -(-shared_bytes * width // 16) * 16, saved)
    if team == 1:
        return storage
    return dataclasses.replace(
        storage, fences=fences.find(body, storage.is_common, storage.overlap)
    )
