"""Where programs are fused, and what the compiler asks of a platform's cost model."""

from collections.abc import Sequence
from typing import Protocol

from jaxkernels._src.routing.fusion import Census

PLATFORMS = ("cpu", "cuda")


class CostModel(Protocol):
    """`fusion.py` or `cuda_fusion.py`."""

    def expansions(self, census: Census) -> Sequence[tuple[int, int]]: ...

    def most_instructions(self, operations: int) -> int: ...

    def kernel_nanoseconds(self, census: Census) -> float: ...

    def why_not_worth_it(self, census: Census, repeats: float) -> str | None: ...

    def why_node_stays(
        self, kind: str, moved: int, operand: int, reads_memory: bool
    ) -> str | None: ...
