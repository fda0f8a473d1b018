"""The ways in which a member's array is held.

A small one is `Cells`: a Scalar for each entry, so that moving entries costs nothing. A large one
is `Stored` in memory, or is a `View` of another, or a `Formula` of its index.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.fusion.lanes.builder import Builder
from jaxkernels._src.fusion.lanes.ir import INT32, INT64, Array, Scalar
from jaxkernels._src.fusion.scalars.complex import Complex, Element

Shape = tuple[int, ...]
# A Scalar position is int64 if it is uniform, and int32 if it varies.
Position = int | Scalar
Index = Sequence[Position]

_DEEPEST_VIEW = 16  # Each costs time whenever an entry is looked up.
_UNROLLED_WORK = 24  # Inner loops of this many operations are written out.


def parts(element: Element) -> list[Scalar]:
    return [element.re, element.im] if isinstance(element, Complex) else [element]


def whole(scalars: Sequence[Scalar]) -> Element:
    return Complex(*scalars) if len(scalars) == 2 else scalars[0]


def part_type(dtype: Any) -> tuple[np.dtype, int]:
    """The type of an entry's real numbers, and how many it has."""
    return (np.finfo(dtype).dtype, 2) if dtype.kind == "c" else (dtype, 1)


def constant(builder: Builder, number: Any, dtype: Any) -> Element:
    real, count = part_type(dtype)
    return whole([builder.const(x, real) for x in (number.real, number.imag)[:count]])


def choose(flag: Scalar | bool, yes: Element, no: Element) -> Element:
    if isinstance(flag, bool):
        return yes if flag else no
    return whole([flag.select(x, y) for x, y in zip(parts(yes), parts(no), strict=True)])


def of_rank(element: Element, rank: Scalar | int) -> Element:
    return whole([x.builder.of_rank(x, rank) for x in parts(element)])


def plain(position: Position) -> Position:
    """An int, if it is known."""
    return position.detail if isinstance(position, Scalar) and position.op == "const" else position


def alike(x: Position, y: Position) -> tuple[Any, Any]:
    """The two, ready for arithmetic."""
    if isinstance(x, Scalar) and isinstance(y, Scalar) and x.dtype != y.dtype:
        return x.convert(INT32), y.convert(INT32)
    return x, y


def shifted(x: Position, y: Position) -> Position:
    x, y = alike(x, y)
    return plain(x + y)


def flatten(index: Index, shape: Shape, unit: int = 1) -> tuple[Position, int]:
    """A row-major position, as a computed part and a constant one."""
    long = tuple((i, n) for i, n in zip(index, shape, strict=True) if n > 1)
    if long and isinstance(first := long[0][0], Scalar) and long in first.builder.positions:
        return first.builder.positions[long] * unit, 0
    terms, offset, stride = [], 0, unit
    for position, extent in zip(reversed(index), reversed(shape), strict=True):
        position = plain(position)
        if isinstance(position, Scalar) and position.op == "add" and position.args[1].op == "const":
            offset += position.args[1].detail * stride
            position = position.args[0]
        if isinstance(position, Scalar):
            terms.append(position * stride)
        else:
            offset += position * stride
        stride *= extent
    total: Position = 0
    for term in sorted(terms, key=lambda term: term.depth):  # So that loops can hoist the start.
        total = shifted(total, term)
    return total, offset


def unflatten(number: Scalar, shape: Shape) -> Index:
    """The index at a row-major position, which `flatten` remembers."""
    index: list[Position] = []
    for dim, extent in enumerate(shape):
        digit = number / math.prod(shape[dim + 1 :])
        digit = digit.apply("rem", extent) if math.prod(shape[:dim]) > 1 else digit
        index.append(digit.convert(INT64) if extent > 1 else 0)
    long = tuple((i, n) for i, n in zip(index, shape, strict=True) if n > 1)
    number.builder.positions[long] = number.convert(INT64)
    return index


def for_each(builder: Builder, shape: Shape, body: Callable[[Index], Any], work: int = 1) -> None:
    """Calls `body` for every index, of which none may touch an entry that another changes."""
    if builder.free_threads > 1 and math.prod(shape) > 1:
        return builder.share(math.prod(shape), lambda number: body(unflatten(number, shape)))
    in_order(builder, shape, body, work)


def in_order(builder: Builder, shape: Shape, body: Callable[[Index], Any], work: int = 1) -> None:
    """Calls `body` in row-major order. `work` is roughly the operations that it makes."""
    looped = len(shape)
    while looped and math.prod(shape[looped - 1 :]) * work <= _UNROLLED_WORK:
        looped -= 1

    def nest(outer: tuple[Position, ...]) -> None:
        if len(outer) < looped:
            builder.repeat(shape[len(outer)], lambda i, _: nest((*outer, i)))
        else:
            for inner in np.ndindex(shape[looped:]):
                body((*outer, *inner))

    if all(shape):
        nest(())


class Tensor:
    array: Array | None = None  # The memory that it reads, which must not change while it lives.

    def __init__(self, builder: Builder, shape: Shape, dtype: Any, varying: bool) -> None:
        self.builder, self.shape, self.dtype, self.varying = builder, shape, dtype, varying
        self.size = math.prod(shape)

    def at(self, index: Index) -> Element:
        """The index must be in bounds in every lane."""
        raise NotImplementedError

    def cells(self) -> np.ndarray:
        return tabulate(self.shape, self.at)

    def copy(self, varying: bool | None = None) -> Stored:
        """In new memory."""
        result = Stored.new(self.builder, self.shape, self.dtype, bool(varying) or self.varying)
        result.assign(self)
        return result

    def stored(self, varying: bool) -> Stored:
        """In local memory, which must only be read."""
        return self.copy(varying)


def tabulate(shape: Shape, entry: Callable[[Any], Element]) -> np.ndarray:
    cells = np.empty(math.prod(shape), object)
    cells[:] = [entry(index) for index in itertools.product(*map(range, shape))]
    return cells.reshape(shape)


class Cells(Tensor):
    def __init__(self, builder: Builder, cells: np.ndarray, dtype: Any) -> None:
        varying = any(part.varying for cell in cells.flat for part in parts(cell))
        super().__init__(builder, cells.shape, dtype, varying)
        self._cells: Any = cells
        self._depth = builder.depth
        self._copies: dict[bool, Stored] = {}

    @classmethod
    def of(cls, tensor: Tensor, backed: bool = False) -> Cells:
        """With `backed`, the tensor is memory that will never change."""
        result = cls(tensor.builder, tensor.cells(), tensor.dtype)
        if backed and isinstance(tensor, Stored) and tensor.array.is_local:
            result._copies[tensor.varying] = tensor
        return result

    def cells(self) -> np.ndarray:
        return self._cells

    def stored(self, varying: bool) -> Stored:
        if varying not in self._copies:
            with self.builder.outside(self._depth):  # Once, before any loop that is being built.
                self._copies[varying] = self.copy(varying)
        return self._copies[varying]

    def _indexable(self) -> Stored:
        scalars = [part for cell in self._cells.flat for part in parts(cell)]
        if any(scalar.op != "const" for scalar in scalars):
            return self.stored(self.varying)
        data = np.array([scalar.detail for scalar in scalars], scalars[0].dtype)
        return Stored(self.builder, self.shape, self.dtype, self.builder.table(data))

    def _most_candidates(self, index_varies: bool) -> int:
        """Among which selects choose faster than a load from a copy in memory."""
        if not index_varies:
            return 2
        lasting = not self.varying or self._depth < self.builder.depth  # The copy is made once.
        has_few_lanes = 0 < self.builder.machine.vector_bytes < 64
        return (4 if lasting else 6) if has_few_lanes else 16

    def at(self, index: Any) -> Element:
        index = [0 if n == 1 else plain(i) for i, n in zip(index, self.shape, strict=True)]
        computed = [i for i in index if isinstance(i, Scalar)]
        if not computed:
            return self._cells[tuple(index)]
        candidates = self._cells[tuple(slice(None) if i in computed else i for i in index)]
        if all(cell is candidates.flat[0] for cell in candidates.flat):
            return candidates.flat[0]
        if candidates.size > self._most_candidates(any(i.varying for i in computed)):
            return self._indexable().at(index)

        def among(cells: Any, level: int) -> Element:
            if level == len(computed):
                return cells
            chosen = among(cells[0], level + 1)
            for i in range(1, len(cells)):
                chosen = choose(computed[level].eq(i), among(cells[i], level + 1), chosen)
            return chosen

        return among(candidates, 0)


def is_known(tensor: Tensor) -> bool:
    """Whether it is written out, and all constants."""
    cells = tensor.cells().flat if isinstance(tensor, Cells) else None
    return cells is not None and all(part.op == "const" for cell in cells for part in parts(cell))


class Stored(Tensor):
    """The whole of an array, row-major."""

    array: Array

    def __init__(self, builder: Builder, shape: Shape, dtype: Any, array: Array) -> None:
        super().__init__(builder, shape, dtype, array.varying)
        self.array, self._count = array, part_type(dtype)[1]

    @classmethod
    def new(cls, builder: Builder, shape: Shape, dtype: Any, varying: bool) -> Stored:
        real, count = part_type(dtype)
        return cls(builder, shape, dtype, builder.local(real, count * math.prod(shape), varying))

    def reshaped(self, shape: Shape) -> Stored:
        return Stored(self.builder, shape, self.dtype, self.array)

    def at(self, index: Index) -> Element:
        position, offset = flatten(index, self.shape, self._count)
        load = self.builder.load
        return whole([load(self.array, position, offset + i) for i in range(self._count)])

    def put(self, index: Index, element: Element, mask: Scalar | None = None) -> None:
        position, offset = flatten(index, self.shape, self._count)
        for i, part in enumerate(parts(element)):
            self.builder.store(self.array, position, part, offset + i, mask)

    def assign(self, source: Tensor, place: Callable[[Index], Index] = tuple) -> None:
        """Copies each entry of `source` to `place(its index)`."""
        if isinstance(source, Cells):
            for index, cell in np.ndenumerate(source.cells()):
                self.put(place(index), cell)
        else:
            for_each(self.builder, source.shape, lambda i: self.put(place(i), source.at(i)), 2)

    def stored(self, varying: bool) -> Stored:
        return self if self.array.is_local and self.varying == varying else self.copy(varying)


class View(Tensor):
    def __init__(self, source: Tensor, shape: Shape, locate: Callable[[Index], Index]) -> None:
        super().__init__(source.builder, shape, source.dtype, source.varying)
        self.nesting: int = source.nesting + 1 if isinstance(source, View) else 0
        if self.nesting > _DEEPEST_VIEW:
            source, self.nesting = source.copy(), 0
        self.array, self._source, self._locate = source.array, source, locate

    def at(self, index: Index) -> Element:
        return self._source.at(self._locate(index))


class Formula(Tensor):
    """Entries that follow cheaply from their index."""

    def __init__(
        self, builder: Builder, shape: Shape, dtype: Any, varying: bool, at: Callable[..., Element]
    ) -> None:
        super().__init__(builder, shape, dtype, varying)
        self._at = at

    def at(self, index: Index) -> Element:
        return self._at(index)
