"""On a GPU, times programs under stock JAX, unfused, fused and written by hand, at each batch."""

import argparse
import contextlib
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxkernels
from benchmarks import machine, measure, report
from benchmarks.by_hand.programs import PROGRAMS, Program
from jaxkernels._src.fusion.cuda import encoding, toolchain

SIDES = {
    "stock": contextlib.nullcontext,
    "unfused": functools.partial(jaxkernels.enabled, fuse=False),
    "fused": jaxkernels.enabled,
}


def by_hand(name: str, program: Program) -> Callable[..., Any]:
    """Launches the file's kernel, with a thread for each member, as a fused one is launched."""
    result, found = jax.eval_shape(jax.vmap(program.member), *program.arguments), toolchain.local()
    assert found
    (device, tools), batch = found, result.shape[0]
    lines = [f"using Real = {'float' if result.dtype == np.float32 else 'double'};"]
    for key, value in {"kBatch": batch, **program.constants}.items():
        lines.append(f"constexpr {'int' if isinstance(value, int) else 'Real'} {key} = {value};")
    code = tools.compile("\n".join([*lines, Path(__file__).with_name(f"{name}.cu").read_text()]))
    threads = 128 if batch > 128 * device.multiprocessors else 32
    sizes = [x.size * x.dtype.itemsize for x in (*program.arguments, result)]
    launch = (-(-batch // threads), threads, 0)
    attributes = encoding.attributes(code, device.capability, launch, sizes, [0] * len(sizes))
    return functools.partial(jax.ffi.ffi_call(encoding.TARGET, result), **attributes)


def compile_sides(name: str, program: Program) -> dict[str, Any]:
    traced, compiled = jax.jit(jax.vmap(program.member)).trace(*program.arguments), {}
    for side, context in SIDES.items():
        with context():
            compiled[side] = traced.lower().compile()
    return compiled | {
        "by hand": jax.jit(by_hand(name, program)).lower(*program.arguments).compile()
    }


def time_sides(name: str, program: Program, sides: dict[str, Any], budget: float) -> report.Row:
    results = {}

    def run(side: str) -> None:
        results[side] = jax.block_until_ready(sides[side](*program.arguments))

    seconds = measure.median_seconds({side: functools.partial(run, side) for side in sides}, budget)
    stock = results["stock"]
    difference = max(float(abs(x - stock).max() / abs(stock).max()) for x in results.values())
    return {
        "program": name,
        "dtype": stock.dtype.name,
        "batch": len(stock),
        **{f"{side} ms": 1e3 * each for side, each in seconds.items()},
        "over stock": seconds["stock"] / seconds["fused"],
        "times by hand": seconds["fused"] / seconds["by hand"],
        "agrees": difference <= program.tolerance[stock.dtype.name],
    }


def main() -> None:
    machine.prepare()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.by_hand", description=__doc__)
    add, dtypes = parser.add_argument, ("float32", "float64")
    add("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS)
    add("--dtypes", nargs="+", choices=dtypes, default=dtypes)
    add("--batches", nargs="+", type=int, default=[10**power for power in range(8)])
    add("--seconds", type=float, default=0.3, help="the time to spend on each row")
    options = parser.parse_args()
    if not machine.is_gpu() or min(options.batches) < 1:
        parser.error("it needs a GPU, and batches of at least 1")
    rows = []
    for name in options.programs:
        for dtype in options.dtypes:
            jax.config.update("jax_enable_x64", dtype == "float64")
            for program in map(PROGRAMS[name], options.batches):
                rows.append(
                    time_sides(name, program, compile_sides(name, program), options.seconds)
                )
    print(f"{report.records(rows)}\n\n{machine.describe()}")
    if not all(row["agrees"] for row in rows):
        sys.exit("RESULTS DIFFER")


if __name__ == "__main__":
    main()
