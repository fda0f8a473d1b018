"""The problems that are timed."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

from benchmarks.operation import Operation

ORDERS = (2, 3, 4, 5, 7, 8, 16, 24, 32, 47, 64, 96, 128)
BLOCKED_ORDERS = (160, 256, 512, 1024)
SHARED_COLUMNS = 16_384
LOOPED_BATCH = 32


@dataclasses.dataclass(frozen=True)
class Cell:
    operation: Operation
    kind: str
    shape: tuple[int, ...]  # Of the first operand.
    dtype: str

    @property
    def has_target(self) -> bool:
        """The others are edges, which must only not lose to stock."""
        return self.kind in ("batched", "blocked")

    @property
    def core(self) -> tuple[int, ...]:
        return self.shape[-self.operation.core_rank :]

    @property
    def count(self) -> int:
        return math.prod(self.shape[: -self.operation.core_rank])

    def for_stock(self, gpu: bool) -> "Cell":
        above = self.operation.gpu_loops_above
        loops = self.operation.family.beyond_jax or (above is not None and max(self.core) > above)
        looped = LOOPED_BATCH if self.kind != "blocked" else LOOPED_BATCH // 8
        most = looped if loops else self.operation.gpu_stock_batch
        if gpu and self.count > most:
            return dataclasses.replace(self, shape=(most, *self.core))
        return self


def batch_of(rows: int, columns: int, gpu: bool) -> tuple[int, int, int]:
    elements, most = (2**26, 2**22) if gpu else (2**20, 2**15)
    return max(min(elements // (rows * columns), most), 1), rows, columns


def _edges(operation: Operation, dtype: str, gpu: bool) -> Iterator[Cell]:
    """Problems unlike the ones that the kernels are made for."""
    for n in (3, 8, 32, 64, 128, 256, operation.largest_order):
        yield Cell(operation, "single", (n, n), dtype)
    for n in (32, 128):
        yield Cell(operation, "few", (3, n, n), dtype)
    yield Cell(operation, "large", batch_of(200, 200, gpu=False), dtype)
    yield Cell(operation, "eager", (4, 4), dtype)
    for n in (3, 16, 64, 128):
        yield Cell(
            operation,
            "complex",
            batch_of(n, n, gpu),
            "complex64" if dtype == "float32" else "complex128",
        )
    for rows, columns in ((53, 5), (256, 32)) if operation.rectangular else ():
        yield Cell(operation, "tall", batch_of(rows, columns, gpu), dtype)
    for n in (4, 32, 128, 256) if operation.solves else ():
        yield Cell(operation, "shared", (n, n), dtype)


def of(operation: Operation, dtype: str, orders: Sequence[int] | None, gpu: bool) -> list[Cell]:
    """An operation's cells: those whose last extent is among `orders`, or else the usual ones."""
    if operation.cells:
        cells = [Cell(operation, *fields) for fields in operation.cells(dtype, gpu)]
    else:
        blocked = gpu and operation.gpu_blocked_target is not None
        cells = [
            Cell(
                operation,
                "blocked" if blocked and n > ORDERS[-1] else "batched",
                batch_of(n, n, gpu),
                dtype,
            )
            for n in orders or (*ORDERS, *BLOCKED_ORDERS * blocked)
        ]
        cells += _edges(operation, dtype, gpu)
    return [cell for cell in cells if not orders or cell.shape[-1] in orders]
