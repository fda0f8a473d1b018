"""Timing one cell: ours and stock in turns, in one process, with our results checked."""

import contextlib
import dataclasses
import functools
import itertools
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxkernels
from benchmarks import rivals
from benchmarks.cells import SHARED_COLUMNS, Cell
from benchmarks.operation import STOCK

LARGEST_ERROR = 20  # In units of n eps.
_CHECKED_MEMBERS = 8
_UNTUNED = {"xla_gpu_autotune_level": 0}  # For programs that are not timed: tuning takes seconds.
_pool_lock = threading.Lock()


@functools.cache
def _pool(dtype: str, gpu: bool) -> Array:
    """Random numbers for all the operands. Drawing them under jit would take long to compile."""
    if jnp.finfo(dtype).bits < 32:
        return _pool("float32", gpu).astype(dtype)
    real = np.finfo(dtype).dtype
    count = (2**26 if gpu else 2**22) * (np.dtype(dtype).itemsize // real.itemsize)
    return jax.device_put(np.random.default_rng(0).standard_normal(count, real).view(dtype))


def _operands(cell: Cell, pool: Array) -> Sequence[Array]:
    sources = itertools.cycle([pool, pool[::-1]])

    def draw(shape: tuple[int, ...]) -> Array:
        return jnp.resize(next(sources), shape)

    operands = cell.operation.operands(draw, cell.shape)
    return (
        (operands[0], draw((cell.shape[-1], SHARED_COLUMNS))) if cell.kind == "shared" else operands
    )


@functools.cache
def _copier(shape: tuple[int, ...], dtype: str) -> Any:
    return jax.jit(lambda x: x + 1).lower(jax.ShapeDtypeStruct(shape, dtype)).compile()


@dataclasses.dataclass(frozen=True)
class Program:
    """One side of a cell, compiled."""

    run: Callable[..., Any]
    make_operands: Callable[[], Sequence[Array]]


@dataclasses.dataclass(frozen=True)
class Compiled:
    cell: Cell
    stock_cell: Cell
    ours: Program
    stock: Program
    served_by: list[str]
    take_sample: Callable[..., Any]  # Of our results and the operands, for checking.


def compile_cell(cell: Cell, gpu: bool) -> Compiled:
    with _pool_lock:
        pool = _pool(cell.dtype, gpu)

    @functools.cache
    def maker(cell: Cell) -> Any:
        return jax.jit(functools.partial(_operands, cell)).lower(pool).compile(_UNTUNED)

    def program(apply: Callable[..., Any], namespace: Any, cell: Cell) -> Program:
        run: Any = functools.partial(apply, namespace)
        if cell.kind != "eager":
            run = jax.jit(run).lower(*maker(cell).out_info).compile()
        return Program(run, functools.partial(maker(cell), pool))

    _copier(cell.shape, cell.dtype)
    calls = jaxkernels.explain(
        functools.partial(cell.operation.apply, jaxkernels), *maker(cell).out_info
    )
    served_by = sorted({call.kernel or "stock" for call in calls})
    stock_cell = cell.for_stock(gpu)
    apply, stand_in = cell.operation.apply, cell.operation.gpu_stand_in
    stock = (
        program(stand_in.apply, jaxkernels, stock_cell)
        if gpu and stand_in
        else program(apply, STOCK, stock_cell)
    )
    last = slice(-_CHECKED_MEMBERS if cell.shape != cell.core else None, None)
    sample = jax.jit(lambda *trees: jax.tree.map(lambda x: x[last] if x.ndim else x, trees))
    types = maker(cell).out_info
    sample = sample.lower(
        jax.eval_shape(functools.partial(apply, jaxkernels), *types), types
    ).compile(_UNTUNED)
    return Compiled(cell, stock_cell, program(apply, jaxkernels, cell), stock, served_by, sample)


def median_seconds(contenders: dict[str, Callable[[], Any]], budget: float) -> dict[str, float]:
    """Runs the contenders in turns: to warm up, then for `budget` seconds and three rounds.

    One round is enough if it takes over a second.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for run in contenders.values():
        run()
    began = time.perf_counter()
    # One flat loop: whoever came first in an inner one was a microsecond slower.
    for done, (name, run) in enumerate(itertools.cycle(contenders.items()), 1):
        start = time.perf_counter()
        run()
        end = time.perf_counter()
        times[name].append(end - start)
        rounds, midway = divmod(done, len(contenders))
        if end - began >= max(budget, rounds < 3) and not midway:
            break
    return {name: statistics.median(samples) for name, samples in times.items()}


def _check(cell: Cell, sample: Any) -> float:
    """Returns the backward error of the last few members, in units of n eps."""

    def wide(x: Array) -> np.ndarray:
        if not jnp.issubdtype(x.dtype, jnp.inexact):
            return np.asarray(x)
        return np.asarray(x, np.complex128 if jnp.iscomplexobj(x) else np.float64)

    results, operands = jax.tree.map(wide, sample)
    error = cell.operation.error(results, *operands)
    return error / (cell.operation.error_unit(cell.core) * float(jnp.finfo(cell.dtype).eps))


def measure(compiled: Compiled, budget: float, with_rivals: bool, gpu: bool) -> dict[str, Any]:
    """One row of results. Times are in nanoseconds a matrix."""
    cell, operands = compiled.cell, compiled.ours.make_operands()
    stock_operands = operands if compiled.stock_cell == cell else compiled.stock.make_operands()
    error = _check(cell, compiled.take_sample(compiled.ours.run(*operands), operands))

    def timed(run: Callable[..., Any], *arrays: Array) -> Callable[[], Any]:
        return lambda: jax.block_until_ready(run(*arrays))

    def ours_queued() -> Any:
        return jax.block_until_ready([compiled.ours.run(*operands) for _ in range(rivals.QUEUED)])

    sides = {
        "ours": timed(compiled.ours.run, *operands),
        "stock": timed(compiled.stock.run, *stock_operands),
    }
    seconds = median_seconds(sides, budget)
    seconds |= median_seconds(
        {"copy": timed(_copier(cell.shape, cell.dtype), operands[0])}, budget / 10
    )
    counts = dict.fromkeys(seconds, cell.count) | {"stock": compiled.stock_cell.count}
    if with_rivals and cell.has_target:
        # PyTorch fails on some large batches, which only leaves its column empty.
        with contextlib.suppress(RuntimeError):
            found = rivals.contenders(cell.operation, stock_operands, counts["stock"], gpu)
            for name, (run, count, run_queued) in found.items():
                seconds |= median_seconds({name: run}, budget / 10)
                counts[name] = count
                if run_queued and seconds[name] / count < 2 * seconds["ours"] / cell.count:
                    queued = {"ours queued": ours_queued, f"{name} queued": run_queued}
                    seconds |= median_seconds(queued, budget)
                    counts["ours queued"] = rivals.QUEUED * cell.count
                    counts[f"{name} queued"] = rivals.QUEUED * count
    nanoseconds = {name: 1e9 * value / counts[name] for name, value in seconds.items()}
    flops = cell.operation.flops and cell.operation.flops(cell.core)
    rates = {f"{side} TFLOP/s": flops / nanoseconds[side] / 1e3 for side in sides} if flops else {}
    return rates | {
        "family": cell.operation.family_on(gpu).name,
        "operation": cell.operation.name,
        "kind": cell.kind,
        "shape": list(cell.shape),
        "dtype": cell.dtype,
        "served_by": compiled.served_by,
        "error": error,
        "ns": nanoseconds,
        "ratio": nanoseconds["stock"] / nanoseconds["ours"],
    }
