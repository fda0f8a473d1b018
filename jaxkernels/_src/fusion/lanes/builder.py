"""Building the lane IR. Equal Scalars are one object, and constants are folded."""

import contextlib
import dataclasses
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.fusion.lanes import folding, ir
from jaxkernels._src.fusion.lanes.ir import BOOL, INT64, UINT32, Array, Block, Machine, Scalar

Function = Callable[..., Scalar]


@dataclasses.dataclass(eq=False)
class _Contents:
    """What an array holds between two writes."""

    depth: int
    loads: list[tuple[Scalar, Block]] = dataclasses.field(default_factory=list)


class Builder:
    def __init__(
        self, machine: Machine, team: int = 1, procedures: dict[Any, ir.Procedure] | None = None
    ) -> None:
        self.machine, self.team = machine, team
        self.positions: dict[Any, Scalar] = {}  # Row-major ones, by the index made from them.
        self.open = [Block()]  # A statement joins its parent when its blocks are complete.
        self._scalars: dict[Any, Scalar] = {}
        self._contents: dict[Array, _Contents] = {}
        self._written: list[set[Array]] = [set()]
        self._tables: dict[Any, Array] = {}
        self._has_work: dict[Block, Scalar] = {}  # For the bodies of shared loops.
        self._procedures = {} if procedures is None else procedures

    @property
    def depth(self) -> int:
        return len(self.open) - 1

    @property
    def size(self) -> int:
        return len(self._scalars)

    @property
    def free_threads(self) -> int:
        """Those that could share a loop here."""
        return self.team if self._has_work.keys().isdisjoint(self.open) else 1

    def _intern(
        self, op: str, dtype: np.dtype, args: tuple[Scalar, ...], detail: Any = None
    ) -> Scalar:
        key = (op, dtype, args, detail)
        scalar = self._scalars.get(key)
        if scalar is None:
            varying, depth = op in ("member", "pack"), 0
            for arg in args:
                varying |= arg.varying
                depth = max(depth, arg.depth)
            varying &= op not in ("any", "lane")
            scalar = Scalar(self, op, dtype, args, detail, varying, depth)
            self._scalars[key] = scalar
        return scalar

    def const(self, value: Any, dtype: np.dtype) -> Scalar:
        value = folding.normal(value, dtype)
        key = (dtype, struct.pack("d", value) if dtype.kind == "f" else value)
        scalar = self._scalars.get(key)
        if scalar is None:
            scalar = self._scalars[key] = Scalar(self, "const", dtype, (), value, False, 0)
        return scalar

    def apply(self, op: str, *args: Scalar) -> Scalar:
        if args[0].op == "const" and op in folding.COMMUTATIVE:
            args = args[::-1]
        folded = folding.arithmetic(op, args)
        if folded is not None:
            return folded
        return self._intern(op, BOOL if op in ir.COMPARISONS else args[0].dtype, args)

    def select(self, condition: Scalar, yes: Scalar, no: Scalar) -> Scalar:
        folded = folding.select(condition, yes, no)
        return self._intern("select", yes.dtype, (condition, yes, no)) if folded is None else folded

    def cast(self, op: str, x: Scalar, dtype: np.dtype) -> Scalar:
        if dtype == BOOL != x.dtype:
            return x.ne(0)
        folded = folding.cast(op, x, dtype)
        return self._intern(op, dtype, (x,)) if folded is None else folded

    def any(self, flag: Scalar) -> Scalar:
        """Whether it holds in any of the lanes at hand."""
        return self._intern("any", BOOL, (flag,)) if flag.varying else flag

    def pack(self, scalars: Sequence[Scalar]) -> Scalar:
        """Lane i holds `scalars[i]`. Any other lanes hold numbers that nothing may depend on."""
        folded = folding.pack(scalars)
        return self._intern("pack", scalars[0].dtype, tuple(scalars)) if folded is None else folded

    def lane(self, x: Scalar, number: int) -> Scalar:
        if x.op == "pack":
            return x.args[min(number, len(x.args) - 1)]
        return self._intern("lane", x.dtype, (x,), number) if x.varying else x

    def member(self) -> Scalar:
        """The lane's number in the batch. Spare lanes repeat the last member."""
        return self._intern("member", INT64, ())

    def rank(self) -> Scalar:
        """The thread's number in its team."""
        return self._intern("rank", UINT32, ())

    def of_rank(self, x: Scalar, rank: Scalar | int) -> Scalar:
        """What `x` is in another of the team's threads."""
        return (
            x if x.op == "const" else self._intern("of_rank", x.dtype, (x, self.rank().like(rank)))
        )

    def deal(self, trip: Scalar | int, count: int) -> tuple[Scalar, Scalar]:
        """This thread's number below `count`, and whether it has one. If not it gets the last."""
        rank = self.rank()
        number = rank + rank.like(trip).convert(UINT32) * self.team
        if count % self.team == 0:
            return number, self.const(True, BOOL)
        return number.apply("min", count - 1), number < count

    def bound(self, dtype: np.dtype, varying: bool) -> Scalar:
        return Scalar(self, "bound", dtype, (), None, varying, self.depth)

    def call(self, function: Function, *args: Scalar) -> Scalar:
        """`function(*args)`, compiled once for the kernel instead of once for each use."""
        procedure = self._procedure(function, args)
        return self._intern("call", procedure.body.yields[0].dtype, args, procedure)

    def library(self, name: str, *args: Scalar) -> Scalar:
        return self._intern("library", args[0].dtype, args, name)

    def call_if(self, flag: Scalar, function: Function, *args: Scalar, usual: Scalar) -> Scalar:
        """`flag.select(function(*args), usual)`, for a slow function that few lanes need."""
        if flag.op == "const":
            return self.call(function, *args) if flag.detail else usual
        procedure = self._procedure(function, args)
        return self._intern("call_if", usual.dtype, (flag, usual, *args), procedure)

    def _procedure(self, function: Function, args: Sequence[Scalar]) -> ir.Procedure:
        varying = any(arg.varying for arg in args)
        key = (function, varying, *(arg.dtype for arg in args))
        if key not in self._procedures:
            inner = Builder(self.machine, 1, self._procedures)
            parameters = [inner.bound(arg.dtype, varying) for arg in args]
            inner.open[0].yields = [function(*parameters)]
            name = f"function{len(self._procedures)}"
            self._procedures[key] = ir.Procedure(name, parameters, inner.open[0])
        return self._procedures[key]

    def add(self, statement: ir.Statement) -> None:
        for array in statement.writes():
            self._overwrite(array)
        self.open[-1].items.append(statement)

    def local(self, dtype: np.dtype, size: int, varying: bool) -> Array:
        array = Array(dtype, size, varying)
        self.add(ir.Declare(array))
        self._contents[array] = _Contents(self.depth)
        return array

    def table(self, data: np.ndarray) -> Array:
        """A constant array."""
        key = (data.dtype, data.tobytes())
        return self._tables.setdefault(key, Array(data.dtype, data.size, False, data=data.ravel()))

    def load(self, array: Array, index: Scalar | int, offset: int = 0) -> Scalar:
        """Entry `index + offset`, which must exist in every lane, wherever the load is moved."""
        index, offset = self._address(index, offset)
        if array.data is not None and index.op == "const":
            return self.const(array.data[offset], array.dtype)
        contents = self._contents.setdefault(array, _Contents(0))
        block = self.open[-1]
        key = (contents, index, offset, block if array.carried else None)
        scalar = self._scalars.get(key)
        if scalar is None:
            depth = self.depth if array.carried else max(contents.depth, index.depth)
            varying = array.varying or index.varying
            scalar = Scalar(self, "load", array.dtype, (index,), (array, offset), varying, depth)
            self._scalars[key] = scalar
            contents.loads.append((scalar, self.open[depth]))
        return scalar

    def store(
        self,
        array: Array,
        index: Scalar | int,
        value: Scalar,
        offset: int = 0,
        mask: Scalar | None = None,
    ) -> None:
        for block in self._has_work.keys() & self.open:
            mask = self._has_work[block] if mask is None else mask & self._has_work[block]
        if mask is not None and mask.op == "const":
            if not mask.detail:
                return
            mask = None
        self.add(ir.Store(array, *self._address(index, offset), value, mask))

    def _address(self, index: Scalar | int, offset: int) -> tuple[Scalar, int]:
        if isinstance(index, Scalar) and index.op != "const":
            return index, offset
        return self.const(0, INT64), offset + (index.detail if isinstance(index, Scalar) else index)

    def _overwrite(self, array: Array) -> None:
        if array in self._contents:
            pending: dict[Block, list[Scalar]] = {}
            for load, block in self._contents[array].loads:
                pending.setdefault(block, []).append(load)
            for block, loads in pending.items():
                if block in self.open:
                    block.items.append(ir.Settle(loads))
        self._contents[array] = _Contents(self.depth)
        self._written[-1].add(array)

    @contextlib.contextmanager
    def _block(self) -> Iterator[Block]:
        self.open.append(Block())
        self._written.append(set())
        yield self.open[-1]
        self.open.pop()
        for array in self._written.pop():
            self._overwrite(array)

    @contextlib.contextmanager
    def outside(self, depth: int) -> Iterator[None]:
        """Adds statements to an enclosing block, before the statement now being built."""
        blocks, written = self.open[depth + 1 :], self._written[depth + 1 :]
        del self.open[depth + 1 :], self._written[depth + 1 :]
        yield
        self.open += blocks
        self._written += written

    def loop(
        self,
        initial: Sequence[Scalar],
        goes_on: Callable[[list[Scalar]], Scalar],
        step: Callable[[list[Scalar]], Sequence[Scalar]],
        varying: Sequence[bool],
        shared: bool = False,
    ) -> list[Scalar]:
        """A `while`. `goes_on` gives a uniform flag; `varying` says which carried values vary."""
        results = [self.bound(x.dtype, each) for x, each in zip(initial, varying, strict=True)]
        with self._block() as head:
            carried = [self.bound(x.dtype, x.varying) for x in results]
            head.yields = [goes_on(carried)]
            with self._block() as body:
                body.yields = list(step(carried))
        self.add(ir.Loop(list(initial), carried, results, head, body, shared))
        return list(results)

    def repeat(
        self,
        count: int,
        step: Callable[[Any, list[Scalar]], Sequence[Scalar] | None],
        initial: Sequence[Scalar] = (),
        varying: bool = True,
    ) -> list[Scalar]:
        """Calls `step(i, carried)` for i below `count`. If that is 1, i is Python's 0."""
        if count <= 1:
            return list(step(0, list(initial)) or ()) if count else list(initial)
        return self.loop(
            [self.const(0, INT64), *initial],
            lambda carried: carried[0] < count,
            lambda carried: [carried[0] + 1, *(step(carried[0], carried[1:]) or ())],
            [False, *[varying] * len(initial)],
        )[1:]

    def share(self, count: int, step: Callable[[Scalar], Any]) -> None:
        """Has one of the team's threads call `step(number)` for each number below `count`."""

        def trip(carried: list[Scalar]) -> list[Scalar]:
            number, self._has_work[self.open[-1]] = self.deal(carried[0], count)
            step(number)
            del self._has_work[self.open[-1]]
            return [carried[0] + 1]

        trips = -(-count // self.team)
        self.loop([self.const(0, UINT32)], lambda i: i[0] < trips, trip, [False], shared=True)

    def branch(
        self,
        condition: Scalar,
        taken: Callable[[], Sequence[Scalar]],
        otherwise: Callable[[], Sequence[Scalar]] = tuple,
    ) -> list[Scalar]:
        """An `if` on a uniform flag."""
        blocks = []
        for build in (taken, otherwise):
            with self._block() as block:
                block.yields = list(build())
            blocks.append(block)
        pairs = list(zip(blocks[0].yields, blocks[1].yields, strict=True))
        results = [self.bound(x.dtype, x.varying or y.varying) for x, y in pairs]
        self.add(ir.Branch(condition, results, *blocks))
        return list(results)

    def vote(self, flag: Scalar) -> Scalar:
        """Whether it holds for any member of the whole batch."""
        result = self.bound(BOOL, False)
        self.add(ir.Vote(self.any(flag), result))
        return result
