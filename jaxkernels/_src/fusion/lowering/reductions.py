"""Reductions, running totals and sorting."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.nodes import Node
from jaxkernels._src.fusion.lanes.builder import Builder
from jaxkernels._src.fusion.lanes.ir import BOOL, INT32, INT64, Scalar
from jaxkernels._src.fusion.lowering import extremes, tensors
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Cells, Index, Position, Shape, Stored, Tensor
from jaxkernels._src.fusion.scalars import rules
from jaxkernels._src.fusion.scalars.complex import Element

Elements = list[Element]

# A longer sum is taken in blocks of this many terms, so that its error grows slowly.
_BLOCK = 128
_UNROLLED_TERMS = 4
_STEPS_TO_JOIN = 2  # What an exchange between threads costs, in terms of a sum.
_REPEATABLE = ("maximum", "minimum", "and", "or")  # Their initial value may be taken many times.


def carry(
    builder: Builder,
    count: int,
    initial: Elements,
    step: Callable[[Position, Elements], Elements],
    varying: bool,
) -> Elements:
    """A counted loop that carries elements."""
    widths = [len(tensors.parts(element)) for element in initial]

    def scalars(elements: Elements) -> list[Scalar]:
        return [part for element in elements for part in tensors.parts(element)]

    def elements(flat: list[Scalar]) -> Elements:
        rest = iter(flat)
        return [tensors.whole([next(rest) for _ in range(width)]) for width in widths]

    return elements(
        builder.repeat(
            count, lambda i, flat: scalars(step(i, elements(flat))), scalars(initial), varying
        )
    )


def fold(
    builder: Builder,
    shape: Shape,
    initial: Elements,
    include: Callable[[Sequence[Index], Elements], Elements],
    varying: bool,
    merge: Callable[[Elements, Elements], Elements] | None = None,
    unrolled: int = _UNROLLED_TERMS,
) -> Elements:
    """Calls `include(some indices, totals)` until it has had all indices, in row-major order.

    With `merge`, `initial` is neutral, and the totals of blocks are merged.
    """

    def span(
        outer: tuple[Position, ...], start: Position, count: int, totals: Elements
    ) -> Elements:
        """Covers `count` positions of the next dimension."""
        inner = shape[len(outer) + 1 :]
        each = math.prod(inner)
        if count * each <= unrolled:
            indices = np.ndindex(count, *inner)
            return include([(*outer, start + i, *rest) for i, *rest in indices], totals)
        if count == 1:
            return span((*outer, start), 0, inner[0], totals)
        blocked = merge is not None and count * each > 2 * _BLOCK
        size = max(unrolled // each, 1)
        if blocked:
            size = max(min(math.isqrt(count * each), count * each // 2), _BLOCK) // each or 1

        def step(i: Position, totals: Elements) -> Elements:
            if merge and blocked:
                return merge(totals, span(outer, i * size + start, size, initial))
            return span(outer, i * size + start, size, totals)

        totals = carry(builder, count // size, totals, step, varying)
        rest = count % size
        return span(outer, start + (count - rest), rest, totals) if rest else totals

    if not shape:
        return include([()], initial)
    return span((), 0, shape[0], initial) if all(shape) else initial


def splitting_pays(builder: Builder, results: int, terms: int) -> bool:
    """Whether a team does better to share the terms of each result than to share the results."""
    team = builder.free_threads
    joining = _STEPS_TO_JOIN * team.bit_length()
    return team > 1 and results * (-(-terms // team) + joining) < -(-results // team) * terms


def split_fold(
    builder: Builder,
    shape: Shape,
    initial: Elements,
    terms: Callable[[Index], Elements],
    varying: bool,
    combine: Callable[[Elements, Elements], Elements],
) -> Elements:
    """A team's threads each combine some terms, and then their totals, so `initial` is repeated."""
    count, team = math.prod(shape), builder.team

    def include(trips: Sequence[Index], totals: Elements) -> Elements:
        for (trip,) in trips:
            number, _ = builder.deal(trip, count - count % team)
            totals = combine(totals, terms(tensors.unflatten(number, shape)))
        return totals

    totals = fold(builder, (count // team,), initial, include, varying, combine)
    if count % team:
        number, has_term = builder.deal(count // team, count)
        more = combine(totals, terms(tensors.unflatten(number, shape)))
        totals = [tensors.choose(has_term, *pair) for pair in zip(more, totals, strict=True)]
    for level in range(team.bit_length() - 1):
        totals = combine(totals, [tensors.of_rank(x, builder.rank() ^ 1 << level) for x in totals])
    # The order of two operands can decide a zero's sign, or a NaN's.
    return [tensors.of_rank(x, 0) for x in totals]


def tree(terms: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """Pairwise, which is quicker than a chain and more accurate."""
    half = len(terms) // 2
    return combine(tree(terms[:half], combine), tree(terms[half:], combine)) if half else terms[0]


def build_several(
    scope: Scope, node: Node, varying: bool, entry: Callable[[Index], Elements], expanded: bool
) -> list[Tensor]:
    shape = node.result.shape
    if expanded:
        rows = [entry(index) for index in np.ndindex(shape)]
        columns = (iter(column) for column in zip(*rows, strict=True))
        return [
            Cells(scope.builder, tensors.tabulate(shape, lambda _, c=column: next(c)), x.dtype)  # type: ignore[misc]
            for column, x in zip(columns, node.results, strict=True)
        ]
    results = [scope.new(shape, x.dtype, varying) for x in node.results]

    def store(index: Index) -> None:
        for result, element in zip(results, entry(index), strict=True):
            result.put(index, element)

    tensors.for_each(scope.builder, shape, store, 100)
    return [scope.settled(result, backed=True) for result in results]


def reduce(scope: Scope, node: Node) -> list[Tensor]:
    count, dims = len(node.results), sorted(node["dimensions"])
    inputs = [scope[value] for value in node.operands[:count]]
    initial = [scope[value].at(()) for value in node.operands[count:]]
    shape, varying = inputs[0].shape, any(scope[value].varying for value in node.operands)
    reduced, kind = tuple(shape[dim] for dim in dims), operations.combiner(node)
    expanded = scope.is_small(shape) and scope.is_small(node.result.shape)
    from_zero = kind == "add" and node.operands[1].known == 0
    extreme = extremes.in_order(node)
    split = (
        (from_zero or kind in _REPEATABLE or extreme is not None)
        and not expanded
        and scope.is_small(node.result.shape)
        and splitting_pays(scope.builder, node.result.size, math.prod(reduced))
    )
    shorter = extreme if node.result not in scope.last_use else None

    def combine(x: Elements, y: Elements) -> Elements:
        if split and extreme:
            x, y = extremes.by_position(x, y)
        return shorter(x, y) if shorter else scope.kernel.evaluate(node.blocks[0], [*x, *y])

    def entry(kept: Index) -> Elements:
        def term(inner: Index) -> Elements:
            outer, rest = iter(kept), iter(inner)
            index = [next(rest if dim in dims else outer) for dim in range(len(shape))]
            return [x.at(index) for x in inputs]

        def include(indices: Sequence[Index], totals: Elements) -> Elements:
            terms = list(map(term, indices))
            if kind:
                terms = [tree(terms, combine)]
            return functools.reduce(combine, terms, totals)

        if split:
            return split_fold(scope.builder, reduced, initial, term, varying, combine)
        merge = combine if from_zero else None
        unrolled = math.prod(reduced) if expanded else 8 if kind or shorter else 2
        return fold(scope.builder, reduced, initial, include, varying, merge, unrolled)

    return build_several(scope, node, varying, entry, expanded or split)


def cumulative(scope: Scope, node: Node) -> Tensor:
    x, initial = scope[node.operands[0]], scope[node.operands[1]].at(())
    dim, backwards = operations.cumulative(node)  # type: ignore[misc]
    extent, others = x.shape[dim], x.shape[:dim] + x.shape[dim + 1 :]
    varying = x.varying or scope[node.operands[1]].varying

    def step(line: Index, put: Callable[..., Any], i: Position, totals: Elements) -> Elements:
        index = (*line[:dim], extent - 1 - i if backwards else i, *line[dim:])
        totals = scope.kernel.evaluate(node.blocks[0], [*totals, x.at(index)])
        put(index, totals[0])
        return totals

    if scope.is_small(x.shape):
        cells = np.empty(x.shape, object)
        for line in np.ndindex(others):
            totals = [initial]
            for i in range(extent):
                totals = step(line, cells.__setitem__, i, totals)
        return Cells(scope.builder, cells, x.dtype)
    result = scope.new(x.shape, x.dtype, varying)

    def scan(line: Index) -> None:
        carry(scope.builder, extent, [initial], functools.partial(step, line, result.put), varying)

    tensors.for_each(scope.builder, others, scan, 100)
    return result


def _network(count: int) -> list[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge sort."""
    pairs, run = [], 1
    while run < count:
        gap = run
        while gap:
            for low in range(gap % run, count - gap):
                if (low - gap % run) // gap % 2 == 0 and low // (2 * run) == (low + gap) // (
                    2 * run
                ):
                    pairs.append((low, low + gap))
            gap //= 2
        run *= 2
    return pairs


def _sorted(
    scope: Scope, inputs: list[Tensor], dim: int, precedes: Callable[[Elements, Elements], Any]
) -> list[Stored]:
    """Sorts stably. The last result holds the entries' first positions."""
    builder, shape, varying = scope.builder, inputs[0].shape, any(x.varying for x in inputs)

    def position(index: Index) -> Element:
        return builder.const(0, INT64).like(index[dim]).convert(INT32)

    inputs = [*inputs, tensors.Formula(builder, shape, INT32, False, position)]
    results = [scope.new(shape, x.dtype, varying) for x in inputs]
    for result, x in zip(results, inputs, strict=True):
        result.assign(x)
        result.array.carried = True
    pairs = np.array(_network(shape[dim]), np.int32).reshape(-1, 2)
    table = Stored(builder, pairs.shape, INT32, builder.table(pairs))

    def exchange(line: Index, step: Index) -> None:
        ends: list[Any] = [table.at((*step, side)) for side in (0, 1)]
        where = [(*line[:dim], tensors.plain(end.convert(INT64)), *line[dim:]) for end in ends]
        low, high = ([result.at(each) for result in results] for each in where)
        was_first = tensors.parts(high[-1])[0] < tensors.parts(low[-1])[0]
        swap = precedes(high, low) | (was_first & ~precedes(low, high))
        for result, x, y in zip(results, low, high, strict=True):
            result.put(where[0], tensors.choose(swap, y, x))
            result.put(where[1], tensors.choose(swap, x, y))

    def sort_line(line: Index) -> None:
        tensors.in_order(builder, (len(pairs),), functools.partial(exchange, line), 8)

    tensors.for_each(builder, (*shape[:dim], *shape[dim + 1 :]), sort_line, 8 * len(pairs))
    return results


def sort(scope: Scope, node: Node) -> list[Tensor]:
    def precedes(x: Elements, y: Elements) -> Element:
        arguments = [each for pair in zip(x[:-1], y[:-1], strict=True) for each in pair]
        return scope.kernel.evaluate(node.blocks[0], arguments)[0]

    inputs, dim = [scope[x] for x in node.operands], node["dimension"] % len(node.result.shape)
    return [scope.settled(x) for x in _sorted(scope, inputs, dim, precedes)[:-1]]


def top_k(scope: Scope, node: Node) -> list[Tensor]:
    x = scope[node.operands[0]]
    greater = {"comparison_direction": "GT"} | (
        {"compare_type": "TOTALORDER"} if x.dtype.kind == "f" else {}
    )
    results = _sorted(
        scope,
        [x],
        len(x.shape) - 1,
        lambda a, b: rules.apply("compare", [a[0], b[0]], BOOL, greater),
    )
    return [scope.settled(tensors.View(each, node.result.shape, tuple)) for each in results]
