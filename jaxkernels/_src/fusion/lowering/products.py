"""Matrix products: written out if they are small, else loops over tiles held in registers."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from jaxkernels._src.fusion.batch import dimensions, operations
from jaxkernels._src.fusion.graph.nodes import Node, Value
from jaxkernels._src.fusion.lanes.ir import Scalar
from jaxkernels._src.fusion.lowering import reductions, tensors
from jaxkernels._src.fusion.lowering.scope import Scope
from jaxkernels._src.fusion.lowering.tensors import Cells, Index, Position, Shape, Tensor
from jaxkernels._src.fusion.scalars import rules
from jaxkernels._src.fusion.scalars.complex import Complex, Element

# An operand's entry, given the result's index and the summed one.
Factor = Callable[[Index, Index], Element]


def _tile(rows: int, columns: int, most: int) -> tuple[int, int]:
    """The tile that covers the result with the fewest loads and multiplications."""

    def work(tile: tuple[int, int]) -> float:
        height, width = tile
        step = max(height * width, 8) + height + width  # Fewer sums only wait for each other.
        return -(-rows // height) * -(-columns // width) * step

    tiles = itertools.product(range(1, min(rows, most) + 1), range(1, min(columns, most) + 1))
    return min((tile for tile in tiles if tile[0] * tile[1] <= most), key=work)


def _multiply(
    scope: Scope,
    result: Value,
    summed: Shape,
    factors: tuple[Factor, Factor],
    tiled: Sequence[int | None],
    varying: bool,
) -> Tensor:
    """`tiled` names, for each factor, a dimension of the result that the other lacks."""
    builder, shape, dtype = scope.builder, result.shape, result.dtype
    zero, terms = tensors.constant(builder, 0, dtype), math.prod(summed)

    def apply(op: str, *operands: Element) -> Element:
        return rules.apply(op, operands, dtype, {})

    def include(entries: list[Index], indices: Sequence[Index], totals: list[Element]) -> Any:
        totals = list(totals)
        for inner in indices:
            for i, entry in enumerate(entries):
                product = apply("multiply", *(apply("convert", f(entry, inner)) for f in factors))
                totals[i] = product if terms == 1 else apply("add", totals[i], product)
        return totals

    def sums(entries: list[Index], unrolled: int) -> list[Element]:
        return reductions.fold(
            builder,
            summed,
            [zero] * len(entries),
            functools.partial(include, entries),
            varying,
            lambda x, y: [apply("add", *pair) for pair in zip(x, y, strict=True)],
            unrolled,
        )

    if scope.is_small(shape) and result.size * terms <= scope.kernel.written_products:
        return Cells(builder, tensors.tabulate(shape, lambda i: sums([i], terms)[0]), dtype)

    most = (builder.machine.registers * 3 // 4 - 2) // tensors.part_type(dtype)[1]
    extents = [1 if dim is None else shape[dim] for dim in tiled]
    tile = {
        dim: size
        for dim, size in zip(tiled, _tile(*extents, most), strict=True)  # type: ignore[call-arg]
        if dim is not None
    }
    stored = scope.new(shape, dtype, varying)

    def compute(numbers: Index) -> None:
        spans = []
        for dim, number in enumerate(numbers):
            size = tile.get(dim, 1)
            start: Position = number * size
            if shape[dim] % size:  # The last tile overlaps the one before.
                last = shape[dim] - size
                start = start.apply("min", last) if isinstance(start, Scalar) else min(start, last)
            spans.append([start + i for i in range(size)])
        entries: list[Index] = list(itertools.product(*spans))
        for entry, total in zip(entries, sums(entries, max(8 // len(entries), 1)), strict=True):
            stored.put(entry, total)

    counts = tuple(-(-extent // tile.get(dim, 1)) for dim, extent in enumerate(shape))
    tensors.for_each(builder, counts, compute, 100)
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

    return _multiply(
        scope,
        node.result,
        tuple(operands[0].shape[dim] for dim in numbers.lhs_contracting_dimensions),
        (factor(0), factor(1)),
        [max(dims, key=shape.__getitem__, default=None) for dims in own],
        any(x.varying for x in operands),
    )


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

    summed = (a.shape[-2 if flags["transpose_a"] else -1],)
    factors = (factor(a, "a"), factor(b, "b"))
    return _multiply(scope, node.result, summed, factors, [rank, rank + 1], a.varying or b.varying)
