"""Matrix products: written out if they are small, else loops over tiles held in registers."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxkernels._src.fusion.batch import dimensions, operations
from jaxkernels._src.fusion.graph.nodes import Node, Value
from jaxkernels._src.fusion.lanes.ir import INT64, Scalar
from jaxkernels._src.fusion.lowering import reductions, rows, tensors
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Cells, Index, Position, Shape, Tensor
from jaxkernels._src.fusion.scalars import rules
from jaxkernels._src.fusion.scalars.complex import Complex, Element

# An operand's entry, given the result's index and the summed one.
Factor = Callable[[Index, Index], Element]


def _tile(extents: Sequence[int], most: int, stacked: int, threads: int) -> tuple[int, ...]:
    """The tile that covers `stacked` results with the fewest loads and multiplications."""

    def work(tile: tuple[int, ...]) -> float:
        # Fewer sums only wait for each other, unless a GPU has other warps to run.
        step = max(math.prod(tile), 8 if threads == 1 else 2) + sum(tile)
        count = stacked * math.prod(-(-n // size) for n, size in zip(extents, tile, strict=True))
        return step * -(-count // threads)

    tiles = itertools.product(*(range(1, min(extent, most) + 1) for extent in extents))
    return min((tile for tile in tiles if math.prod(tile) <= most), key=work)


def _tile_start(number: Position, size: int, extent: int) -> Position:
    """The last tile overlaps the one before."""
    start, last = number * size, extent - size
    if extent % size == 0:
        return start
    return start.apply("min", last) if isinstance(start, Scalar) else min(start, last)


class _Product:
    """`tiled` names, for each factor, a dimension of the result that the other lacks."""

    def __init__(
        self,
        scope: Scope,
        result: Value,
        summed: Shape,
        factors: tuple[Factor, Factor],
        tiled: Sequence[int | None],
        varying: bool,
    ) -> None:
        self._scope, self._shape, self._dtype = scope, result.shape, result.dtype
        self._summed, self._factors, self._tiled, self._varying = summed, factors, tiled, varying
        self._terms, self._lanes = math.prod(summed), scope.kernel.row_lanes

    def compute(self) -> Tensor:
        scope, results = self._scope, math.prod(self._shape)
        if scope.is_small(self._shape):
            if results * self._terms <= scope.kernel.written_products:
                return self._written_out()
            if reductions.splitting_pays(scope.builder, results, self._terms):
                return self._split()
        return self._in_tiles()

    def _apply(self, op: str, *operands: Element) -> Element:
        return rules.apply(op, operands, self._dtype, {})

    def _term(self, places: Iterable[tuple[Index, Index]]) -> Element:
        """With a lane for each pair of the result's index and the summed one."""
        pairs = [[factor(*place) for factor in self._factors] for place in places]
        operands = (self._apply("convert", rows.pack(each)) for each in zip(*pairs, strict=True))
        return self._apply("multiply", *operands)

    def _add(self, x: list[Element], y: list[Element]) -> list[Element]:
        return [self._apply("add", *pair) for pair in zip(x, y, strict=True)]

    def _fold(
        self,
        summed: Shape,
        terms: Callable[[Index], list[Element]],
        count: int,
        unrolled: int,
        packed: bool,
    ) -> list[Element]:
        def include(indices: Sequence[Index], totals: list[Element]) -> list[Element]:
            return functools.reduce(self._add, map(terms, indices), totals)

        if self._terms == 1:
            return terms((0,) * len(summed))
        builder, varying = self._scope.builder, self._varying or packed
        zeros = [tensors.constant(builder, 0, self._dtype)] * count
        return reductions.fold(builder, summed, zeros, include, varying, self._add, unrolled)

    def _sums(self, runs: Sequence[rows.Run], unrolled: int) -> list[Element]:
        """Of the runs' entries, in order."""

        def terms(inner: Index) -> list[Element]:
            return [self._term((entry, inner) for entry in run) for run in runs]

        longest = len(runs[0])
        totals = self._fold(self._summed, terms, len(runs), unrolled, packed=longest > 1)
        return [
            x for i, run in enumerate(runs) for x in rows.unpack(totals[i], longest)[: len(run)]
        ]

    def _sums_across_lanes(self, entries: Sequence[Index], unrolled: int) -> list[Element]:
        """The lanes share the terms of each entry."""
        lanes, (whole, rest) = self._lanes, divmod(self._terms, self._lanes)

        def terms(start: Position, count: int) -> list[Element]:
            return [self._term((entry, [start + i]) for i in range(count)) for entry in entries]

        totals = self._fold(
            (whole,), lambda i: terms(i[0] * lanes, lanes), len(entries), unrolled, packed=True
        )
        parts = [rows.unpack(total, lanes) for total in totals]
        for i in range(rest):
            for each, term in zip(parts, terms(whole * lanes + i, 1), strict=True):
                each.append(term)
        return [reductions.tree(each, functools.partial(self._apply, "add")) for each in parts]

    def _written_out(self) -> Tensor:
        def operands(entry: Index) -> list[Element]:
            return [f(entry, inner) for inner in np.ndindex(self._summed) for f in self._factors]

        cells = np.empty(self._shape, object)
        for run in rows.best_runs(self._shape, self._lanes, self._terms, operands):
            for entry, total in zip(run, self._sums([run], self._terms), strict=True):
                cells[entry] = total
        return Cells(self._scope.builder, cells, self._dtype)

    def _split(self) -> Tensor:
        """A team's threads share the terms of each entry."""
        builder, entries = self._scope.builder, list(np.ndindex(self._shape))

        def terms(inner: Index) -> list[Element]:
            return [self._term([(entry, inner)]) for entry in entries]

        zeros = [tensors.constant(builder, 0, self._dtype)] * len(entries)
        totals = iter(
            reductions.split_fold(builder, self._summed, zeros, terms, self._varying, self._add)
        )
        return Cells(builder, tensors.tabulate(self._shape, lambda _: next(totals)), self._dtype)

    def _is_dense(self, side: int, dim: int | None) -> bool:
        """Whether a factor is consecutive along a dimension of the result, or else the sum's."""
        shape, place = (*self._shape, *self._summed), len(self._shape) if dim is None else dim
        if self._lanes == 1 or shape[place] < self._lanes:
            return False
        anywhere = self._scope.builder.bound(INT64, False)
        index: list[Position] = [anywhere if extent > 1 else 0 for extent in shape]
        neighbours = ([*index[:place], anywhere + i, *index[place + 1 :]] for i in (0, 1))
        rank, factor = len(self._shape), self._factors[side]
        return rows.are_adjacent([factor(each[:rank], each[rank:]) for each in neighbours])

    def _in_tiles(self) -> Tensor:
        scope, shape = self._scope, self._shape
        sides = [(side, dim) for side, dim in enumerate(self._tiled) if dim is not None]
        along = next((dim for side, dim in sides[::-1] if self._is_dense(side, dim)), None)
        across = along is None and len(self._summed) == 1
        across = across and all(self._is_dense(side, None) for side in (0, 1))

        most = (scope.builder.machine.registers * 3 // 4 - 2) // tensors.part_type(self._dtype)[1]
        lanes = {dim: self._lanes if dim == along else 1 for _, dim in sides}
        tile = [1] * len(shape)
        extents = [-(-shape[dim] // count) for dim, count in lanes.items()]
        stacked = math.prod(n for dim, n in enumerate(shape) if dim not in lanes)
        sizes = _tile(extents, most, stacked, scope.builder.free_threads)
        for (dim, count), size in zip(lanes.items(), sizes, strict=True):
            tile[dim] = min(size * count, shape[dim])
        stored = scope.new(shape, self._dtype, self._varying)

        def compute(numbers: Index) -> None:
            starts = list(map(_tile_start, numbers, tile, shape))
            runs = [
                [list(map(operator.add, starts, offsets)) for offsets in run]
                for run in rows.runs(tuple(tile), along, self._lanes)
            ]
            entries, unrolled = [entry for run in runs for entry in run], max(8 // len(runs), 1)
            totals = (
                self._sums_across_lanes(entries, unrolled) if across else self._sums(runs, unrolled)
            )
            for entry, total in zip(entries, totals, strict=True):
                stored.put(entry, total)

        counts = tuple(-(-extent // size) for extent, size in zip(shape, tile, strict=True))
        tensors.for_each(scope.builder, counts, compute, 100)
        return scope.settled(stored, backed=True)


def dot_general(scope: Scope, node: Node) -> Tensor:
    numbers, shape = node["dot_dimension_numbers"], node.result.shape
    operands, free = (
        [scope[x] for x in node.operands],
        [dimensions.free_dims(node, i) for i in (0, 1)],
    )
    if not all(x.size for x in operands):
        zero = tensors.constant(scope.builder, 0, node.result.dtype)
        return scope.build(node.result, False, lambda _: zero)
    batch = len(numbers[0])
    own = [range(batch, batch + len(free[0])), range(batch + len(free[0]), len(shape))]

    def factor(side: int) -> Factor:
        dims = [*numbers[side], *free[side], *numbers[side + 2]]
        order = sorted(range(len(dims)), key=dims.__getitem__)

        def entry(outer: Index, inner: Index) -> Element:
            positions = [*outer[:batch], *(outer[dim] for dim in own[side]), *inner]
            return operands[side].at([positions[i] for i in order])

        return entry

    return _Product(
        scope,
        node.result,
        tuple(operands[0].shape[dim] for dim in numbers.lhs_contracting_dimensions),
        (factor(0), factor(1)),
        [max(dims, key=shape.__getitem__, default=None) for dims in own],
        any(x.varying for x in operands),
    ).compute()


def of_matrices(
    scope: Scope, result: Value, terms: int, factors: tuple[Factor, Factor], varying: bool
) -> Tensor:
    rank = len(result.shape)
    return _Product(scope, result, (terms,), factors, [rank - 2, rank - 1], varying).compute()


def matmul(scope: Scope, node: Node) -> Tensor:
    """Our own target, to which `enable()` has sent a `dot_general`."""
    flags, rank = operations.flags(node), len(node.result.shape) - 2
    a, b = (scope[x] for x in node.operands)

    def factor(x: Tensor, name: str) -> Factor:
        def entry(outer: Index, inner: Index) -> Element:
            core = [outer[-2], inner[0]] if name == "a" else [inner[0], outer[-1]]
            batch = [i if n > 1 else 0 for i, n in zip(outer[:rank], x.shape, strict=False)]
            element = x.at([*batch, *(core[::-1] if flags[f"transpose_{name}"] else core)])
            if isinstance(element, Complex) and flags[f"conjugate_{name}"]:
                return Complex(element.re, -element.im)
            return element

        return entry

    terms, factors = a.shape[-2 if flags["transpose_a"] else -1], (factor(a, "a"), factor(b, "b"))
    return of_matrices(scope, node.result, terms, factors, a.varying or b.varying)
