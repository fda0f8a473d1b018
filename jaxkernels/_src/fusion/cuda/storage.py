"""Gives each local array a home: its thread's own memory, or XLA's workspace.

The compiler keeps a thread's array in registers if every index into it is a constant, and else on
the stack. The driver reserves stacks for all the threads that the GPU can hold, outside XLA, so
only a little goes there.
"""

import collections
import dataclasses

from jaxkernels._src.fusion.cuda import routines
from jaxkernels._src.fusion.lanes import ir, memory
from jaxkernels._src.fusion.lanes.ir import Array, Scalar
from jaxkernels._src.routing import cuda_fusion as routing

_MOST_IN_REGISTERS = 160  # Entries, as in csrc/cuda/fused/device/group.h.


@dataclasses.dataclass(frozen=True)
class Storage:
    # Where arrays start in one lane's share of a slot of the workspace, and where a suspended group
    # keeps its scalars. What is not listed is the thread's own.
    offsets: dict[Array | Scalar, int]
    lane_bytes: int
    saved: list[list[Scalar]]  # At each vote, in program order.


def _computed_indices(body: ir.Block) -> set[Array]:
    """The arrays that cannot be in registers."""
    found = set()
    for item in body.walk():
        if isinstance(item, Scalar) and item.op == "load" and item.args[0].op != "const":
            found.add(item.detail[0])
        elif isinstance(item, ir.Store) and item.index.op != "const":
            found.add(item.array)
        elif isinstance(item, ir.Routine) and routines.Use(item).computes_indices:
            found.update(item.reads(), item.writes())
        elif isinstance(item, ir.Declare) and item.array.size > _MOST_IN_REGISTERS:
            found.add(item.array)
    return found


def _bytes(array: Array) -> int:
    return array.size * array.dtype.itemsize


def allocate(kernel: ir.Procedure, suspends: bool) -> Storage:
    lifetimes, computed = memory.Lifetimes(kernel.body), _computed_indices(kernel.body)
    things = [x for x in lifetimes.spans if isinstance(x, Scalar) or x.is_local]
    kept = [x for x in things if suspends and lifetimes.outlives_vote(x)]
    outside, stack_bytes = set(kept), 0
    for array in sorted((x for x in things if x in computed and x not in outside), key=_bytes):
        stack_bytes += _bytes(array)
        if stack_bytes > routing.MOST_STACK_BYTES:
            outside.add(array)

    # Lanes do not wait for each other, so only entries of one size may share a place.
    requests = collections.defaultdict(list)
    for thing in filter(outside.__contains__, things):
        entries = max(thing.size, 1) if isinstance(thing, Array) else 1
        requests[thing.dtype.itemsize].append((lifetimes.spans[thing], entries, thing))
    offsets, lane_bytes = {}, 0
    for itemsize in sorted(requests, reverse=True):
        starts, entries = memory.first_fit(requests[itemsize], 0, 1)
        offsets.update({thing: lane_bytes + itemsize * start for thing, start in starts.items()})
        lane_bytes += itemsize * entries

    spans = [(x, range(*lifetimes.spans[x])) for x in kept if isinstance(x, Scalar)]
    saved = [[x for x, span in spans if vote in span] for vote in lifetimes.votes]
    return Storage(offsets, -(-lane_bytes // 8) * 8, saved)
