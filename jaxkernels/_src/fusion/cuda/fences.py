"""Finds where the threads of a team must wait for each other.

Outside shared loops, all of them read a common array, and the first one writes it.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import Array, Block, Scalar

Item = ir.Statement | Scalar


@dataclasses.dataclass(frozen=True)
class _Accesses:
    read: frozenset[Array] = frozenset()
    stored: frozenset[Array] = frozenset()  # By the first thread.
    spread: frozenset[Array] = frozenset()  # Written by any.

    def __or__(self, other: "_Accesses") -> "_Accesses":
        return _Accesses(
            self.read | other.read, self.stored | other.stored, self.spread | other.spread
        )


_NONE = _Accesses()


class _Search:
    def __init__(
        self, is_common: Callable[[Array], bool], overlap: Callable[[Array, Array], bool]
    ) -> None:
        self._is_common, self._overlap = is_common, overlap
        self._accesses = functools.cache(self._find_accesses)
        self.fences: set[Any] = set()

    def _common(self, arrays: Iterable[Array]) -> frozenset[Array]:
        return frozenset(filter(self._is_common, arrays))

    def _find_accesses(self, item: Item) -> _Accesses:
        if isinstance(item, Scalar):
            return _Accesses(self._common(item.detail[:1])) if item.op == "load" else _NONE
        if isinstance(item, ir.Store):
            return _Accesses(stored=self._common(item.writes()))
        total = _Accesses(self._common(item.reads()), spread=self._common(item.writes()))
        for block in item.blocks():
            total = functools.reduce(_Accesses.__or__, map(self._accesses, block.items), total)
        if isinstance(item, ir.Loop) and item.shared:
            return _Accesses(total.read, spread=total.stored)
        return total

    def _conflict(self, first: _Accesses, second: _Accesses) -> bool:
        pairs = (
            (first.read, second.stored | second.spread),
            (first.stored, second.read | second.spread),
            (first.spread, second.read | second.stored | second.spread),
        )
        return any(self._overlap(x, y) for xs, ys in pairs for x in xs for y in ys)

    def _has_fences_inside(self, item: Item) -> bool:
        if not isinstance(item, ir.Loop | ir.Branch) or getattr(item, "shared", False):
            return False
        votes = (isinstance(x, ir.Vote) for block in item.blocks() for x in block.walk())
        return self._conflict(self._accesses(item), self._accesses(item)) or any(votes)

    def block(self, block: Block) -> None:
        """It starts and ends with nothing pending."""
        pending = _NONE
        for item in block.items:
            nested = self._has_fences_inside(item)
            own = _NONE if nested else self._accesses(item)
            # A group that is suspended at a vote leaves its memory to other things.
            waits = nested or isinstance(item, ir.Vote)
            if pending != _NONE and (waits or (own != _NONE and self._conflict(pending, own))):
                self.fences.add(item)
                pending = _NONE
            pending = pending if own == _NONE else pending | own
            for inner in item.blocks() if nested else ():  # type: ignore[union-attr]
                self.block(inner)
        if pending != _NONE:
            self.fences.add(block)


def find(
    body: Block, is_common: Callable[[Array], bool], overlap: Callable[[Array, Array], bool]
) -> set[Any]:
    """The items that need a barrier before them, and the blocks that need one at their end."""
    search = _Search(is_common, overlap)
    search.block(body)
    return search.fences
