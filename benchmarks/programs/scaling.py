"""Shows how fused programs' time and memory grow with the batch, and how they use the cores."""

import argparse
import concurrent.futures
import multiprocessing
import os
from typing import NamedTuple

import jax

import jaxkernels
from benchmarks import machine, measure, report
from benchmarks.programs import catalog, memory

PROGRAMS = catalog.PLAIN | catalog.LIBRARY
USUAL = ("kalman_grad", "flow_logdet", "point_normals", "ilqr", "diffrax_stiff", "optimistix_lm")


class Measured(NamedTuple):
    milliseconds: float
    mebibytes: float


def fused(name: str, scale: int) -> Measured:
    function, arguments = PROGRAMS[name](scale)
    with jaxkernels.enabled():
        lowered = jax.jit(function).lower(*arguments)
        run = lowered.compile()
    seconds = measure.median_seconds({name: lambda: jax.block_until_ready(run(*arguments))}, 0.3)
    return Measured(1e3 * seconds[name], memory.mebibytes(lowered, run))


def stock_mebibytes(name: str, scale: int) -> float:
    function, arguments = PROGRAMS[name](scale)
    lowered = jax.jit(function).lower(*arguments)
    return memory.mebibytes(lowered, lowered.compile())


def on_one_core(names: list[str], scale: int) -> list[float]:
    """For a new process, in which XLA has not yet counted the cores."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    machine.prepare()
    return [fused(name, scale).milliseconds for name in names]


def compare(name: str, scale: int, one_core_milliseconds: float) -> report.Row:
    small, large = fused(name, 1), fused(name, scale)
    return {
        "program": name,
        "ms": small.milliseconds,
        f"ms at {scale}x": large.milliseconds,
        "time grows by": large.milliseconds / small.milliseconds,
        "MiB": small.mebibytes,
        f"MiB at {scale}x": large.mebibytes,
        f"stock MiB at {scale}x": stock_mebibytes(name, scale),
        f"one core ms at {scale}x": one_core_milliseconds,
        "over one core": one_core_milliseconds / large.milliseconds,
    }


def main() -> None:
    machine.prepare()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.programs.scaling", description=__doc__
    )
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=USUAL, metavar="NAME")
    parser.add_argument("--scale", type=int, default=10, help="multiplies each batch")
    options = parser.parse_args()
    if options.scale < 1:
        parser.error("--scale must be positive")
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        alone = pool.submit(on_one_core, options.programs, options.scale).result()
    rows = [
        compare(name, options.scale, milliseconds)
        for name, milliseconds in zip(options.programs, alone, strict=True)
    ]
    print(f"{report.records(rows)}\n\n{machine.describe()}")


if __name__ == "__main__":
    main()
