"""Times whole programs that were saved with `fuse=True` beside the same fused under `jit`."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxkernels
from benchmarks import machine, measure, report, runner
from benchmarks.programs import catalog
from jaxkernels._src.export.bundle import write_bundle
from jaxkernels._src.export.program import stored_as

PROGRAMS = catalog.PLAIN | catalog.LIBRARY
LIMIT = 1.1


def _stored(x: Any) -> np.ndarray:
    x = jax.numpy.asarray(x)
    return np.asarray(x if stored_as(x).dtype == x.dtype else jax.random.key_data(x))


def _timed(run: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    return lambda: jax.block_until_ready(run(*arguments))


def compare(name: str, dtype: str, folder: Path, platform: str, seconds: float) -> report.Row:
    function, arguments = catalog.make(name)
    arrays = [_stored(x) for x in jax.tree.leaves(arguments)]
    with jaxkernels.enabled():
        jitted = jax.jit(function).lower(*arguments).compile()
        exported = jaxkernels.export.export(jax.jit(function), platforms=[platform])(*arguments)
    start = time.perf_counter()
    jaxkernels.export.save(exported, folder / "module", fuse=True)
    saving = time.perf_counter() - start
    loaded = jaxkernels.export.load(folder / "module")
    sides = {"jit": _timed(jitted, *arguments), "load": _timed(loaded, *jax.device_put(arrays))}
    times = measure.median_seconds(sides, seconds)
    repeat = max(round(seconds / 2 / times["jit"]), 5)
    times["runner"] = runner.seconds_in_runner(folder, arrays, platform, repeat)

    expected = jax.tree.leaves(jax.device_get(sides["jit"]()))
    in_runner = [np.load(folder / f"out/{i}.npy") for i in range(len(expected))]
    agrees = all(
        np.abs(x - y).max() <= catalog.tolerance(name, dtype) * np.abs(y).max()
        for results in (jax.tree.leaves(jax.device_get(sides["load"]())), in_runner)
        for x, y in zip(results, expected, strict=True)
    )
    return {
        "program": name,
        "jit ms": 1e3 * times["jit"],
        **{f"{side} / jit": times[side] / times["jit"] for side in ("load", "runner")},
        "saving s": saving,
        "KiB": (folder / "module").stat().st_size // 1024,
        "agrees": agrees,
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.programs.saved", description=__doc__)
    add = parser.add_argument
    add("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS, metavar="NAME")
    add("--dtype", choices=catalog.TOLERANCES, default="float64")
    add("--seconds", type=float, default=1, help="the time to spend on each program")
    options = parser.parse_args()
    os.environ.setdefault("EQX_ON_ERROR", "nan")  # A saved program cannot call Python.
    machine.prepare()
    jax.config.update("jax_enable_x64", options.dtype == "float64")
    platform = "cuda" if machine.is_gpu() else "cpu"

    rows = []
    with tempfile.TemporaryDirectory() as root:
        write_bundle(Path(root, "bundle"), [platform])
        for name in options.programs:
            (folder := Path(root, name)).mkdir()
            try:
                rows.append(compare(name, options.dtype, folder, platform, options.seconds))
            except (ImportError, NotImplementedError) as error:
                print(f"{name} is skipped: {error}", file=sys.stderr)
    if not rows:
        sys.exit("No program could be run.")
    print(f"{report.records(rows)}\n\n{machine.describe()}")
    for side in "load", "runner":
        ratios = [row[f"{side} / jit"] for row in rows]
        above = sum(ratio > LIMIT for ratio in ratios)
        print(
            f"{side}: median {statistics.median(ratios):.2f}, {above} of {len(rows)} above {LIMIT}"
        )
    if wrong := [row["program"] for row in rows if not row["agrees"]]:
        sys.exit(f"RESULTS DIFFER: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
