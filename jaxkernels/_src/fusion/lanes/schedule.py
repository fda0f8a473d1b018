"""Removes what no result needs, and gives each Scalar a place.

A Scalar is computed just before its first use, which keeps few alive at once, or before the
outermost loop that does not change it.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import Block, Procedure, Scalar, Statement


def _needed(body: Block) -> set[Any]:
    """The scalars, arrays and statements on which the procedure's effects depend."""
    needs: dict[Any, list[Any]] = collections.defaultdict(list)
    stack: list[Any] = list(body.yields)

    def visit(block: Block, parent: Statement | None) -> None:
        for item in block.items:
            assert isinstance(item, Statement)
            needs[item] += [parent, *item.reads()]
            if isinstance(item, ir.Loop):
                needs[item] += item.head.yields
                slots = zip(item.results, item.carried, item.initial, item.body.yields, strict=True)
                for result, carried, initial, following in slots:
                    needs[result].append(carried)
                    needs[carried] += [item, initial, following]
            else:
                needs[item] += item.operands()
            if isinstance(item, ir.Branch):
                for result, *values in zip(
                    item.results, item.taken.yields, item.otherwise.yields, strict=True
                ):
                    needs[result] += [item, *values]
            if isinstance(item, ir.Vote):
                needs[item.result].append(item)
            if isinstance(item, ir.Declare | ir.Prefetch):
                needs[item.array].append(item)
            for array in item.writes():
                (needs[array] if array.is_local else stack).append(item)
            if isinstance(item, ir.Routine):  # It needs room for the results that nothing reads.
                needs[item] += item.writes()
            if isinstance(item, ir.GiveUp) or (isinstance(item, ir.Transfer) and item.reads()):
                stack.append(item)
            for inner in item.blocks():
                visit(inner, item)

    visit(body, None)
    needed = set()
    while stack:
        item = stack.pop()
        if item in needed:
            continue
        needed.add(item)
        if isinstance(item, Scalar) and item.op != "bound":
            stack += item.args
            if item.op == "load":
                stack.append(item.detail[0])
        else:
            stack += needs.get(item, ())
    return needed


@dataclasses.dataclass
class _Level:
    block: Block
    starts_loop: bool
    placed: list[Scalar] = dataclasses.field(default_factory=list)


class _Scheduler:
    def __init__(self, body: Block) -> None:
        self._needed = _needed(body)
        self._levels: list[_Level] = []
        self._available: set[Scalar] = set()
        self.callees: list[Procedure] = []

    def _missing(self, roots: Iterable[Scalar]) -> Iterator[Scalar]:
        """What they need that is not yet computed, each after its arguments."""
        stack, seen = [(root, False) for root in roots][::-1], set()
        while stack:
            scalar, ready = stack.pop()
            if ready:
                yield scalar
            elif not (
                scalar in self._available or scalar in seen or scalar.op in ("const", "bound")
            ):
                seen.add(scalar)
                stack.append((scalar, True))
                stack += [(arg, False) for arg in reversed(scalar.args)]

    def _place(self, roots: Iterable[Scalar]) -> None:
        levels, available = self._levels, self._available
        homes = levels[:]  # By a scalar's depth. It leaves a branch only to leave a loop.
        for depth in reversed(range(len(levels) - 1)):
            if not levels[depth + 1].starts_loop:
                homes[depth] = homes[depth + 1]
        for scalar in self._missing(roots):
            home = homes[scalar.depth]
            home.block.items.append(scalar)
            home.placed.append(scalar)
            available.add(scalar)
            if scalar.op in ("call", "call_if"):
                self.callees.append(scalar.detail)

    def _enter(self, block: Block, starts_loop: bool, yields: list[Scalar]) -> Block:
        result = Block(yields=yields)
        self._levels.append(_Level(result, starts_loop))
        for item in block.items:
            if isinstance(item, ir.Settle):
                self._place(load for load in item.loads if load in self._needed)
            elif isinstance(item, ir.Abreast):
                orders = [
                    list(self._missing(filter(self._needed.__contains__, chain)))
                    for chain in item.chains
                ]
                self._place(
                    x for step in itertools.zip_longest(*orders) for x in step if x is not None
                )
            elif isinstance(item, Statement) and item in self._needed:
                scheduled = self._statement(item)
                result.items.append(scheduled)
        self._place(yields)
        return result

    def _leave(self) -> None:
        self._available.difference_update(self._levels.pop().placed)

    def block(self, block: Block, yields: list[Scalar]) -> Block:
        result = self._enter(block, False, yields)
        self._leave()
        return result

    def _statement(self, statement: Statement) -> Statement:
        def kept(values: list[Scalar], keys: list[Scalar]) -> list[Scalar]:
            return [x for x, key in zip(values, keys, strict=True) if key in self._needed]

        if isinstance(statement, ir.Loop):
            initial, carried, results, following = (
                kept(values, statement.carried)
                for values in (
                    statement.initial,
                    statement.carried,
                    statement.results,
                    statement.body.yields,
                )
            )
            self._place(initial)
            head = self._enter(statement.head, True, statement.head.yields)
            body = self.block(statement.body, following)
            self._leave()
            return ir.Loop(initial, carried, results, head, body, statement.shared)
        self._place(statement.operands())
        if isinstance(statement, ir.Branch):
            keys = statement.results
            blocks = [self.block(each, kept(each.yields, keys)) for each in statement.blocks()]
            return ir.Branch(statement.condition, kept(keys, keys), *blocks)
        return statement


def schedule(kernel: Procedure) -> list[Procedure]:
    """The kernel, then the functions that it calls, with their Scalars among their statements."""
    scheduled: dict[Procedure, Procedure] = {}
    waiting = [kernel]
    while waiting:
        procedure = waiting.pop(0)
        if procedure not in scheduled:
            scheduler = _Scheduler(procedure.body)
            body = scheduler.block(procedure.body, procedure.body.yields)
            scheduled[procedure] = dataclasses.replace(procedure, body=body)
            waiting += dict.fromkeys(scheduler.callees)
    return list(scheduled.values())
