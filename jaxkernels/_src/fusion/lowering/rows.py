"""Without a batch, the lanes are free to hold neighbouring entries of one array.

Arrays stay uniform. A rule packs some entries into a varying Scalar, computes, and takes the lanes
apart again. Where the next rule packs the same lanes, the builder undoes both steps.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxkernels._src.fusion.lanes import folding
from jaxkernels._src.fusion.lanes.builder import Builder
from jaxkernels._src.fusion.lanes.ir import Scalar
from jaxkernels._src.fusion.lowering import tensors
from jaxkernels._src.fusion.lowering.tensors import Index, Position, Shape
from jaxkernels._src.fusion.scalars.complex import Element

Run = Sequence[Index]  # The entries that share a vector.


def pack(elements: Sequence[Element]) -> Element:
    parts = zip(*map(tensors.parts, elements), strict=True)
    return tensors.whole([scalars[0].builder.pack(scalars) for scalars in parts])


def unpack(element: Element, count: int) -> list[Element]:
    if count == 1:  # Nothing was packed, and the lanes may be a batch's.
        return [element]
    parts = tensors.parts(element)
    return [tensors.whole([x.builder.lane(x, i) for x in parts]) for i in range(count)]


def put(cells: np.ndarray, run: Sequence[tuple[int, ...]], packed: Element) -> None:
    for index, element in zip(run, unpack(packed, len(run)), strict=True):
        cells[index] = element


def runs(shape: Shape, dim: int | None, lanes: int) -> list[list[tuple[int, ...]]]:
    """All indices, in runs along a dimension, or one by one."""
    if dim is None:
        return [[index] for index in np.ndindex(shape)]
    return [
        [(*index[:dim], i, *index[dim + 1 :]) for i in range(index[dim], shape[dim])[:lanes]]
        for index in np.ndindex(shape)
        if index[dim] % lanes == 0
    ]


def are_adjacent(elements: Sequence[Element]) -> bool:
    """Whether they are consecutive in memory, so that one instruction loads them."""
    first = elements[0]
    return isinstance(first, Scalar) and all(
        isinstance(x, Scalar)
        and x.op == first.op == "load"
        and (x.args, x.detail) == (first.args, (first.detail[0], first.detail[1] + i))
        for i, x in enumerate(elements)
    )


def _shuffles(scalars: Sequence[Scalar]) -> int:
    """The instructions that packing them adds to each trip of the loop at hand."""
    if all(x.op == "const" or x.depth < x.builder.depth for x in scalars):
        return 0
    if all(x is scalars[0] for x in scalars):
        return int(scalars[0].op == "lane")
    return 0 if folding.pack(scalars) is not None or are_adjacent(scalars) else len(scalars) - 1


def best_runs(
    shape: Shape, lanes: int, work: int, operands: Callable[[Index], Iterable[Element]]
) -> list[list[tuple[int, ...]]]:
    """For a result that is written out, each of whose entries takes `work` on its `operands`."""
    if lanes == 1:
        return runs(shape, None, 1)
    needs = {i: [x for each in operands(i) for x in tensors.parts(each)] for i in np.ndindex(shape)}

    def cost(candidate: list[list[tuple[int, ...]]]) -> int:
        packs = {each for run in candidate for each in zip(*map(needs.__getitem__, run))}  # noqa: B905
        return work * len(candidate) + sum(map(_shuffles, packs))

    if all(x.op == "const" for each in needs.values() for x in each):  # They will be folded.
        return runs(shape, None, 1)
    dims = [dim for dim in reversed(range(len(shape))) if shape[dim] > 1]
    return min((runs(shape, dim, lanes) for dim in (None, *dims)), key=cost)


def for_each_run(
    builder: Builder, shape: Shape, lanes: int, body: Callable[[Run], None], work: int
) -> None:
    """Covers the shape in row-major order, with runs along its last dimension."""
    if lanes == 1 or not shape:
        return tensors.for_each(builder, shape, lambda index: body([index]), work)
    whole, rest = divmod(shape[-1], lanes)

    def line(outer: Index) -> None:
        def run(start: Position, count: int) -> None:
            body([(*outer, start + i) for i in range(count)])

        tensors.for_each(builder, (whole,), lambda i: run(i[0] * lanes, lanes), work * lanes)
        if rest:
            run(whole * lanes, rest)

    tensors.for_each(builder, shape[:-1], line, work * shape[-1])
