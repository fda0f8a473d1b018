"""Times whole programs with and without `jaxkernels.enable()`, and compares their results."""

import argparse
import contextlib
import functools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm import tqdm

import jaxkernels
from benchmarks import machine, measure, report
from benchmarks.operation import LEAST_RATIO
from benchmarks.programs import catalog

PROGRAMS = catalog.PLAIN | catalog.LIBRARY
TOLERANCES = catalog.TOLERANCES
CPU_TARGET, GPU_TARGET, COMPILE_TARGET, IMPORT_TARGET_MS = 2, 3, 1.1, 100


class Compiled(NamedTuple):
    name: str
    dtype: str
    runs: dict[str, Callable[[], Any]]  # By side.
    compile_seconds: dict[str, float]


def compile_program(name: str, dtype: str, scale: int, exclude: list[str]) -> Compiled:
    jax.config.update("jax_enable_x64", dtype == "float64")
    function, arguments = PROGRAMS[name](scale)
    jax.eval_shape(function, *arguments)  # So that neither side pays for a library's first use.
    runs, seconds = {}, {}
    sides = {"stock": contextlib.nullcontext(), "ours": jaxkernels.enabled(exclude=exclude)}
    for side, context in sides.items():
        with context:
            jax.clear_caches()
            start = time.perf_counter()
            executable = jax.jit(function).lower(*arguments).compile()
            seconds[side] = time.perf_counter() - start
        runs[side] = lambda run=executable: jax.block_until_ready(run(*arguments))
    return Compiled(name, dtype, runs, seconds)


def time_program(compiled: Compiled, budget: float) -> report.Row:
    jax.config.update("jax_enable_x64", compiled.dtype == "float64")
    results = {}

    def run(side: str) -> None:
        results[side] = compiled.runs[side]()

    sides: Any = {side: functools.partial(run, side) for side in compiled.runs}
    seconds = measure.median_seconds(sides, budget)
    stock, ours = (jax.tree.leaves(jax.device_get(results[side])) for side in ("stock", "ours"))
    differences = [np.abs(x - y).max() / np.abs(y).max() for x, y in zip(ours, stock, strict=True)]
    difference = float(np.max(differences))
    return {
        "program": compiled.name,
        "dtype": compiled.dtype,
        "stock ms": 1e3 * seconds["stock"],
        "ours ms": 1e3 * seconds["ours"],
        "ratio": seconds["stock"] / seconds["ours"],
        "stock compile s": compiled.compile_seconds["stock"],
        "ours compile s": compiled.compile_seconds["ours"],
        "difference": difference,
        "agrees": difference <= catalog.tolerance(compiled.name, compiled.dtype),
    }


def import_milliseconds() -> float:
    code = "import jax, time; t = time.time(); import jaxkernels; print(time.time() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(3))
    return 1e3 * statistics.median(map(float, runs))


def summary(rows: list[report.Row]) -> str:
    mean = statistics.geometric_mean(row["ratio"] for row in rows)
    target = GPU_TARGET if machine.is_gpu() else CPU_TARGET
    slow = sum(row["ratio"] < LEAST_RATIO for row in rows)
    compiling = [row["ours compile s"] / row["stock compile s"] for row in rows]
    return (
        f"Times faster than stock: {mean:.2f} (target {target}); "
        f"{slow} of {len(rows)} below {LEAST_RATIO}x\n"
        f"Compile time over stock's: {statistics.geometric_mean(compiling):.2f}, "
        f"at most {max(compiling):.2f} (target {COMPILE_TARGET})\n"
        f"import jaxkernels: {import_milliseconds():.0f} ms (target {IMPORT_TARGET_MS})"
    )


def main() -> None:
    machine.prepare()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    add = parser.add_argument
    add(
        "--programs",
        nargs="+",
        choices=PROGRAMS,
        default=PROGRAMS,
        metavar="NAME",
        help=", ".join(PROGRAMS),
    )
    add("--dtypes", nargs="+", choices=TOLERANCES, default=TOLERANCES)
    add("--scale", type=int, default=1, help="multiplies each batch")
    add("--exclude", nargs="+", default=[], metavar="OP", help="operations to leave with stock JAX")
    add("--seconds", type=float, default=1, help="the time to spend on each program")
    add("--json", type=Path, help="write every measurement to this file")
    options = parser.parse_args()
    if options.scale < 1:
        parser.error("--scale must be positive")

    jax.config.update("jax_enable_compilation_cache", False)
    with jaxkernels.enabled():  # So that no program pays for starting the compiler.
        jax.jit(jax.numpy.linalg.inv)(np.eye(2))
    cases = [(name, dtype) for name in options.programs for dtype in options.dtypes]
    compiled = [
        compile_program(*case, options.scale, options.exclude)
        for case in tqdm(cases, "compiling", disable=None)
    ]
    rows = [time_program(each, options.seconds) for each in tqdm(compiled, "timing", disable=None)]
    if options.json:
        options.json.write_text(json.dumps({"machine": machine.describe(), "rows": rows}, indent=1))
    print(f"{report.records(rows)}\n\n{machine.describe()}\n{summary(rows)}")
    if wrong := [f"{row['program']} {row['dtype']}" for row in rows if not row["agrees"]]:
        sys.exit(f"RESULTS DIFFER: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
