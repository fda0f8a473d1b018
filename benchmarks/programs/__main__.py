"""Times whole programs under stock JAX, `enable(fuse=False)` and `enable()`, and checks them."""

import argparse
import contextlib
import functools
import json
import os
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
from benchmarks.programs import catalog, memory

PROGRAMS = catalog.PLAIN | catalog.LIBRARY
SIDES = {
    "stock": contextlib.nullcontext,
    "unfused": functools.partial(jaxkernels.enabled, fuse=False),
    "ours": jaxkernels.enabled,
}


class Side(NamedTuple):
    run: Callable[[], Any]
    compile_seconds: float  # Lowering and compiling. Tracing is the same for all.
    mebibytes: float


def compile_sides(name: str, scale: int, sides: list[str]) -> dict[str, Side]:
    function, arguments = catalog.make(name, scale)
    traced, compiled = jax.jit(function).trace(*arguments), {}
    for side in sides:
        with SIDES[side]():
            jax.clear_caches()
            start = time.perf_counter()
            lowered = traced.lower()
            executable = lowered.compile()
            seconds = time.perf_counter() - start
        compiled[side] = Side(
            lambda run=executable: jax.block_until_ready(run(*arguments)),
            seconds,
            memory.mebibytes(lowered, executable),
        )
    return compiled


def time_sides(name: str, dtype: str, sides: dict[str, Side], budget: float) -> report.Row:
    results = {}

    def run(side: str) -> None:
        results[side] = sides[side].run()

    seconds = measure.median_seconds({side: functools.partial(run, side) for side in sides}, budget)
    stock, ours = (jax.tree.leaves(jax.device_get(results[side])) for side in ("stock", "ours"))
    differences = [
        np.abs(x - y).max() / max(np.abs(y).max(), np.finfo(dtype).tiny)
        for x, y in zip(ours, stock, strict=True)
    ]
    difference = float(np.max(differences))
    return {
        "program": name,
        "dtype": dtype,
        "stock ms": 1e3 * seconds["stock"],
        "ours ms": 1e3 * seconds["ours"],
        "ratio": seconds["stock"] / seconds["ours"],
        **({"over unfused": seconds["unfused"] / seconds["ours"]} if "unfused" in sides else {}),
        **{f"{side} compile s": sides[side].compile_seconds for side in ("stock", "ours")},
        **{f"{side} MiB": sides[side].mebibytes for side in ("stock", "ours")},
        "difference": difference,
        "agrees": difference <= catalog.tolerance(name, dtype),
    }


def import_milliseconds() -> float:
    code = "import jax, time; t = time.time(); import jaxkernels; print(time.time() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(3))
    return 1e3 * statistics.median(map(float, runs))


def summary(rows: list[report.Row]) -> str:
    lines = []
    for dtype in dict.fromkeys(row["dtype"] for row in rows):
        for kind, names in (("plain", catalog.PLAIN), ("library", catalog.LIBRARY)):
            ratios = [r["ratio"] for r in rows if r["dtype"] == dtype and r["program"] in names]
            if ratios:
                median = statistics.median(ratios)
                lines.append(
                    f"Median of {len(ratios)} {kind} programs, {dtype}: {median:.1f}x stock"
                )
    slow = sum(row.get("over unfused", 1) < LEAST_RATIO for row in rows)
    late = sum(
        row["ours compile s"] > max(2 * row["stock compile s"], row["stock compile s"] + 3)
        for row in rows
    )
    larger = sum(row["ours MiB"] > row["stock MiB"] for row in rows)
    return "\n".join(
        [
            *lines,
            f"Below {LEAST_RATIO}x of fuse=False: {slow} of {len(rows)}",
            f"Compiling takes over twice stock's time, and over 3 s more: {late} of {len(rows)}",
            f"More memory than stock: {larger} of {len(rows)}",
            f"import jaxkernels: {import_milliseconds():.0f} ms",
        ]
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    add = parser.add_argument
    names = ", ".join(PROGRAMS)
    add("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS, metavar="NAME", help=names)
    add("--dtypes", nargs="+", choices=catalog.TOLERANCES, default=catalog.TOLERANCES)
    add("--scale", type=int, default=1, help="multiplies each batch")
    add("--exclude", nargs="+", default=[], metavar="OP", help="operations to leave with stock JAX")
    add("--skip-unfused", action="store_true", help="do not time fuse=False")
    add("--seconds", type=float, default=1, help="the time to spend on each program")
    add("--json", type=Path, help="write every measurement to this file")
    options = parser.parse_args()
    if options.scale < 1:
        parser.error("--scale must be positive")
    return options


def main() -> None:
    machine.prepare()
    options = parse_options()
    for side in ("unfused", "ours"):
        SIDES[side] = functools.partial(SIDES[side], exclude=options.exclude)
    sides = [side for side in SIDES if side != "unfused" or not options.skip_unfused]

    os.environ.setdefault("JAXKERNELS_CACHE_MIB", "0")
    jax.config.update("jax_enable_compilation_cache", False)
    with jaxkernels.enabled(fuse="always"):  # So that no program pays for starting the compilers.
        jax.jit(jax.numpy.linalg.inv)(np.eye(2))
    rows = []
    cases = [(name, dtype) for name in options.programs for dtype in options.dtypes]
    for name, dtype in tqdm(cases, disable=None):
        jax.config.update("jax_enable_x64", dtype == "float64")
        try:
            compiled = compile_sides(name, options.scale, sides)
        except ImportError as error:
            print(f"{name} is skipped: {error}", file=sys.stderr)
            continue
        rows.append(time_sides(name, dtype, compiled, options.seconds))
        if options.json:
            contents = {"machine": machine.describe(), "rows": rows}
            options.json.write_text(json.dumps(contents, indent=1))
    if not rows:
        sys.exit("No program could be run.")
    print(f"{report.records(rows)}\n\n{machine.describe()}\n{summary(rows)}")
    if wrong := [f"{row['program']} {row['dtype']}" for row in rows if not row["agrees"]]:
        sys.exit(f"RESULTS DIFFER: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
