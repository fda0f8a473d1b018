"""Times jaxkernels against stock JAX on this machine's default JAX device."""

import argparse
import concurrent.futures
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from benchmarks import cells, floor, machine, measure, report
from benchmarks.cases import all_operations


def _parse(names: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--ops", nargs="+", choices=names, default=names, metavar="OP", help=", ".join(names))
    add("--sizes", nargs="+", type=int, metavar="N", help="matrix orders")
    dtypes = ["float32", "float64", "complex64", "complex128"]
    add("--dtypes", nargs="+", choices=dtypes, default=dtypes[:2])
    add(
        "--suite",
        choices=["batched", "edges", "all"],
        default="all",
        help="batched: the targets; edges: single, huge, shared, eager, complex and tall problems",
    )
    add("--seconds", type=float, default=0.3, help="the time to spend on each cell")
    add("--no-rivals", action="store_true", help="leave out NumPy, MKL and PyTorch")
    add("--one-core", action="store_true", help="also measure the CPU ratios on one core")
    add(
        "--cpu-json",
        type=Path,
        help="on a GPU: a CPU run's --json, which then replaces SciPy as the rival",
    )
    add("--json", type=Path, help="write every measurement to this file")
    add("--plot", type=Path, help="draw the speed-ups in this image file")
    options = parser.parse_args()
    if min(options.sizes or [1]) < 1:
        parser.error("--sizes must be positive")
    return options


def _select(operations: Sequence[Any], options: argparse.Namespace, gpu: bool) -> list[cells.Cell]:
    every = dict.fromkeys(
        cell
        for operation in operations
        for dtype in options.dtypes
        for cell in cells.of(operation, dtype, options.sizes, gpu)
    )
    batched = [cell for cell in every if cell.has_target and options.suite != "edges"]
    edges = [cell for cell in every if not cell.has_target and options.suite != "batched"]
    return batched + edges


def _add_one_core_ratios(rows: list[report.Row], options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.json")
        command = [
            "taskset",
            "-c",
            str(min(os.sched_getaffinity(0))),
            sys.executable,
            "-m",
            "benchmarks",
        ]
        command += ["--suite", "batched", "--no-rivals", "--json", str(path), "--ops", *options.ops]
        command += ["--seconds", str(options.seconds), "--dtypes", *options.dtypes]
        command += ["--sizes", *map(str, options.sizes)] if options.sizes else []
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        # The batched rows come first, in the same order.
        for row, alone in zip(rows, json.loads(path.read_text())["rows"], strict=False):
            row["one_core_ratio"] = alone["ratio"]


def _compare_with_cpu(rows: list[report.Row], operations: Sequence[Any], path: Path) -> None:
    def key(row: report.Row) -> tuple[Any, ...]:
        return row["operation"], row["dtype"], *row["shape"][1:]

    names = {operation.name for operation in operations if operation.family.beyond_jax}
    on_cpu = {key(row): row["ns"]["ours"] for row in json.loads(path.read_text())["rows"]}
    for row in (row for row in rows if row["operation"] in names):
        if key(row) not in on_cpu:
            sys.exit(f"{path} has no time for {key(row)}")
        row["ns"]["cpu"] = on_cpu[key(row)]
        row["ratio"] = row["ns"]["cpu"] / row["ns"]["ours"]


def main() -> None:
    machine.prepare()
    options = _parse([operation.name for operation in all_operations()])
    operations = [operation for operation in all_operations() if operation.name in options.ops]
    gpu = machine.is_gpu()
    chosen = _select(operations, options, gpu)
    # Everything is compiled first, so that nothing else runs while a cell is timed.
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = pool.map(lambda cell: measure.compile_cell(cell, gpu), chosen)
        compiled = list(tqdm(jobs, "compiling", len(chosen), disable=None))
    title, rows, failures = machine.describe(), [], []

    def save() -> None:
        if options.json:
            options.json.write_text(json.dumps({"machine": title, "rows": rows}, indent=1))

    for cell in tqdm(compiled, "timing", disable=None):
        try:
            rows.append(measure.measure(cell, options.seconds, not options.no_rivals, gpu))
        except jax.errors.JaxRuntimeError as error:
            failures.append(f"FAILED {cell.cell.operation.name} {cell.cell.shape}: {error}")
        save()  # So that an interrupted run loses nothing.
    floor.add_to(rows, operations, gpu)
    save()
    if options.cpu_json and gpu:
        _compare_with_cpu(rows, operations, options.cpu_json)
        save()
    if options.one_core and not gpu and options.suite != "edges":
        _add_one_core_ratios(rows, options)
        save()

    families = list(dict.fromkeys(operation.family_on(gpu) for operation in operations))
    print(f"Nanoseconds a matrix.\n{report.cells(rows)}\n")
    if any("mkl" in row["ns"] for row in rows):
        print("MKL's compact routines use one core, do not pivot, and are generic on AMD.\n")
    print(f"{title}\n{report.summary(rows, families, gpu)}")
    targets = {operation.name: operation.gpu_blocked_target for operation in operations}
    if blocked := [row for row in rows if row["kind"] == "blocked"]:
        print(f"\n{report.blocked(blocked, targets)}")
    if options.plot:
        report.plot(rows, title, options.plot)
    if wrong := [row for row in rows if not row["error"] <= measure.LARGEST_ERROR]:
        failures.append(f"WRONG RESULTS:\n{report.cells(wrong)}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
