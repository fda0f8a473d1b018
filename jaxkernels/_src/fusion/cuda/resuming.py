"""Renders a kernel that a group can leave at a vote, and enter again there.

While `site` holds the number of a vote, the kernel skips all that does not lead to it. A jump into
the loops would do the same, but compilers optimise and reconverge only loops with one entry.
"""

import itertools
from typing import Any

from jaxkernels._src.fusion.cuda.statements import Renderer
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import Block, Scalar


def _defined(item: ir.Statement | Scalar) -> list[Scalar]:
    """The variables that it leaves behind."""
    if isinstance(item, ir.Loop | ir.Branch):
        return item.carried if isinstance(item, ir.Loop) else item.results
    return [item.result] if isinstance(item, ir.Vote) else [item] * isinstance(item, Scalar)  # type: ignore[list-item]


class ResumingRenderer(Renderer):
    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        # The last site in each statement or block that has a vote. They are numbered from 1.
        self._last: dict[Any, int] = {}
        self._declared: set[Scalar] = set()
        self._count = 0
        self._number(self.body)

    def _number(self, block: Block) -> None:
        for item in block.items:
            before = self._count
            self._count += isinstance(item, ir.Vote)
            for inner in () if isinstance(item, Scalar) else item.blocks():
                self._number(inner)
            if self._count > before:
                self._last[item] = self._last[block] = self._count

    def define(self, x: Scalar, text: str) -> None:
        if x in self._declared:
            return self.emit(f"{self.value(x)} = {text};")
        super().define(x, text)

    def _skipped(self, items: list[ir.Statement | Scalar], unless: str) -> None:
        for item in items:
            if isinstance(item, ir.Declare):
                self.declare(item.array)
            for x in _defined(item):
                self.define(x, "0")
                self._declared.add(x)
        with self.braces(f"if ({unless})"):
            for item in items:
                if not isinstance(item, ir.Declare):
                    self.item(item)

    def block(self, block: Block) -> None:
        if block not in self._last:
            return super().block(block)
        for last, items in itertools.groupby(block.items, self._last.get):
            self._skipped(list(items), f"site <= {last}" if last else "site == 0")
        self.fence(block)

    def loop(self, loop: ir.Loop) -> None:
        if loop not in self._last:
            return super().loop(loop)
        self._last.setdefault(loop.head, 0)  # It is skipped on the way to the body.
        super().loop(loop)

    def goes_on(self, loop: ir.Loop) -> str:
        flag = super().goes_on(loop)
        return f"(site || {flag})" if loop in self._last else flag

    def is_taken(self, branch: ir.Branch) -> str:
        flag, last = super().is_taken(branch), self._last.get(branch.taken, 0)
        return f"site ? site <= {last} : {flag}" if branch in self._last else flag

    def vote(self, vote: ir.Vote) -> None:
        site = self._last[vote]
        own = f"[Rank<{self.grid.width}>()]"
        places = [(self.value(x), self.in_slot(x) + own) for x in self.storage.saved[site - 1]]
        with self.braces("if (site)"):
            self.emit(*(f"{name} = {place};" for name, place in places), "site = 0;")
        with self.braces(f"else if (!ballots.Vote({self.value(vote.flag)}))"):
            self.emit(*(f"{place} = {name};" for name, place in places))
            self.emit(f"ballots.Suspend({site});", "goto suspended;")
        self.emit(*["__syncwarp();"] * (self.grid.team > 1))  # Arrays may take those places next.
        self.hear(vote)
