"""Renders a kernel that keeps some numbers in shared memory, and not in every thread's registers.

Parameters that the members share, and what follows from them alone, can fill most of a thread's
registers for the length of a loop. Few warps then fit on a multiprocessor.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from jaxkernels._src.fusion.cuda.expressions import type_name
from jaxkernels._src.fusion.cuda.grid import Grid, Voting
from jaxkernels._src.fusion.cuda.statements import Renderer
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import Scalar
from jaxkernels._src.routing import cuda_fusion as routing


def find(body: ir.Block, grid: Grid) -> dict[Scalar, int]:
    """The numbers to park, with their offsets in a warp's shared memory."""
    if grid.team > 1 or grid.voting is not Voting.ALONE or not grid.is_crowded:
        return {}
    uniform, held = set(), dict[Scalar, None]()
    for item in body.items:
        if isinstance(item, Scalar) and not item.varying and item.dtype.kind == "f":
            uniform.add(item)
        elif isinstance(item, ir.Loop):
            inner = (x for x in item.body.walk() if isinstance(x, Scalar))
            held |= dict.fromkeys(arg for x in inner for arg in x.args if arg in uniform)
    offsets, end = {}, 0
    for x in sorted(held, key=lambda x: -x.dtype.itemsize):
        if end + x.dtype.itemsize <= routing.MOST_PARKED_BYTES:
            offsets[x], end = end, end + x.dtype.itemsize
    return offsets if end >= routing.FEWEST_PARKED_BYTES else {}


class ParkingRenderer(Renderer):
    def __init__(self, offsets: Mapping[Scalar, int], *settings: Any) -> None:
        super().__init__(*settings)
        self._offsets = offsets
        self._written: list[Scalar] = []
        self._readable: set[Scalar] = set()
        self._fetched: dict[Scalar, tuple[str, int]] = {}  # Its copy, and that one's last line.

    def _place(self, x: Scalar) -> str:
        return f"Parked<{type_name(x.dtype)}>(parked, {self._offsets[x]})"

    @contextlib.contextmanager
    def braces(self, opening: str) -> Iterator[None]:
        self._fetched.clear()
        with super().braces(opening):
            yield
        self._fetched.clear()

    def argument(self, x: Scalar) -> str:
        if x not in self._readable:
            return self.value(x)
        name, line = self._fetched.get(x, ("", 0))
        if not name or len(self.lines) - line > routing.PARKED_REUSE:
            name = f"{self.value(x)}_{len(self.lines)}"
            self.emit(f"{type_name(x.dtype)} {name} = {self._place(x)};")
        self._fetched[x] = name, len(self.lines)
        return name

    def block(self, block: ir.Block) -> None:
        if block is not self.body:
            return super().block(block)
        size = sum(x.dtype.itemsize for x in self._offsets)
        self.emit(f"u8* const parked = CommonMemory<{self.grid.warps}, {size}>();")
        self.emit("__syncwarp();")  # Some lanes may still be reading for the last group.
        for item in block.items:
            if isinstance(item, ir.Loop):
                self.emit("__syncwarp();")
                self._readable.update(self._written)
            self.item(item)
            if isinstance(item, Scalar) and item in self._offsets:
                self.emit(f"if (Lane() == 0) {self._place(item)} = {self.value(item)};")
                self._written.append(item)
