"""Gives each local array a place, which it shares with arrays that live at other times.

A group that waits at a Vote leaves its thread to other groups. So what lives across one is kept in
the group's *state*, and all else in the thread's *scratch*. An array that will be a result *lodges*
in the group's part of that result instead.
"""

import bisect
import dataclasses
from typing import Any, NamedTuple

from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import Array, Block, Scalar

_LINE = 64


class Place(NamedTuple):
    in_state: bool
    offset: int  # In bytes.


@dataclasses.dataclass(frozen=True)
class Memory:
    places: dict[Array | Scalar, Place]  # Of local arrays, and of scalars that outlive a vote.
    scratch_bytes: int
    state_bytes: int  # 0 without votes. Both are multiples of 64.
    # A last group with spare lanes has too small a part. It keeps them after its state, from here.
    lodgers: dict[Array, int] = dataclasses.field(default_factory=dict)
    lodger_bytes: int = 0


class Lifetimes:
    """The first and last positions, in program order, at which each thing is needed."""

    def __init__(self, body: Block) -> None:
        self.spans: dict[Any, list[int]] = {}
        self.votes: list[int] = []
        self._now = 0
        # Their starts, and what they take from before.
        self._loops: list[tuple[int, set[Any]]] = []
        self._visit(body)

    def _define(self, *things: Any) -> None:
        self._now += 1
        for thing in things:
            self.spans.setdefault(thing, [self._now, self._now])[1] = self._now

    def _use(self, *things: Any) -> None:
        self._now += 1
        for thing in things:
            if span := self.spans.get(thing):
                span[1] = self._now
                if self._loops and span[0] < self._loops[-1][0]:
                    self._loops[-1][1].add(thing)

    def _visit(self, block: Block) -> None:
        for item in block.items:
            if isinstance(item, Scalar):
                self._use(*item.args, *item.detail[:1] if item.op == "load" else ())
                self._define(item)
                continue
            self._use(*item.operands(), *item.reads(), *item.writes())
            if isinstance(item, ir.Declare):
                self._define(item.array)
            elif isinstance(item, ir.Vote):
                self._now += 1
                self.votes.append(self._now)
                self._define(item.result)
            elif isinstance(item, ir.Loop):
                self._loops.append((self._now + 1, set()))
                self._define(*item.carried)
                self._visit(item.head)
                self._use(*item.carried)  # The results are read here.
                self._visit(item.body)
                self._use(*self._loops.pop()[1])
                self._define(*item.results)
            elif isinstance(item, ir.Branch):
                self._visit(item.taken)
                self._visit(item.otherwise)
                self._define(*item.results)
        self._use(*block.yields)

    def outlives_vote(self, thing: Any) -> bool:
        first, last = self.spans[thing]
        return bisect.bisect(self.votes, first) != bisect.bisect(self.votes, last)


def first_fit(
    requests: list[tuple[list[int], int, Any]], start: int, line: int = _LINE
) -> tuple[dict[Any, int], int]:
    """Offsets for (lifetime, bytes, key), in order of birth, and the bytes used in all."""
    offsets, total = {}, start
    live: list[tuple[int, int, int]] = []  # Start, end and time of death, by address.
    for (birth, death), size, key in requests:
        live = [each for each in live if each[2] >= birth]
        alignment, offset = min(line, size & -size), start
        for begin, end, _ in live:
            if offset + size <= begin:
                break
            offset = -(-end // alignment) * alignment
        bisect.insort(live, (offset, offset + size, death))
        offsets[key], total = offset, max(total, offset + size)
    return offsets, -(-total // line) * line


def allocate(kernel: ir.Procedure, width: int) -> Memory:
    lifetimes = Lifetimes(kernel.body)
    requests: dict[bool, list[Any]] = {False: [], True: []}
    lodgers: list[Any] = []
    for thing, span in lifetimes.spans.items():
        in_state = bool(lifetimes.votes) and lifetimes.outlives_vote(thing)
        if isinstance(thing, Array) and not thing.is_local:
            continue
        if in_state or isinstance(thing, Array):
            entries = max(thing.size, 1) if isinstance(thing, Array) else 1
            size = entries * thing.dtype.itemsize * (width if thing.varying else 1)
            lodges = in_state and isinstance(thing, Array) and thing.lodging is not None
            (lodgers if lodges else requests[in_state]).append((span, size, thing))
    in_scratch, scratch_bytes = first_fit(requests[False], 0)
    in_state, state_bytes = first_fit(requests[True], _LINE if lifetimes.votes else 0)
    places = {thing: Place(False, offset) for thing, offset in in_scratch.items()}
    places.update({thing: Place(True, offset) for thing, offset in in_state.items()})
    return Memory(places, scratch_bytes, state_bytes, *first_fit(lodgers, 0))
