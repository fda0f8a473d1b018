"""Times fused programs on one core and on all, each in a process of its own."""

import argparse
import concurrent.futures
import multiprocessing
import os

import jax

import jaxkernels
from benchmarks import machine, measure, report
from benchmarks.programs import catalog

PROGRAMS = catalog.PLAIN | catalog.LIBRARY
USUAL = ("kalman_grad", "flow_logdet", "point_normals", "ilqr", "diffrax_stiff", "optimistix_lm")


def milliseconds(names: list[str], scale: int, cores: set[int]) -> list[float]:
    os.sched_setaffinity(0, cores)  # Before XLA counts them.
    machine.prepare()
    jaxkernels.enable()
    times = []
    for name in names:
        function, arguments = PROGRAMS[name](scale)
        run = jax.jit(function)
        sides = {name: lambda run=run, arguments=arguments: jax.block_until_ready(run(*arguments))}
        times.append(1e3 * measure.median_seconds(sides, 0.3)[name])
    return times


def main() -> None:
    machine.prepare()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=USUAL, metavar="NAME")
    parser.add_argument("--scale", type=int, default=10, help="multiplies each batch")
    options = parser.parse_args()
    cores, columns = os.sched_getaffinity(0), []
    for allowed in ({min(cores)}, cores):
        with concurrent.futures.ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn")
        ) as pool:
            columns.append(
                pool.submit(milliseconds, options.programs, options.scale, allowed).result()
            )
    rows = [
        {"program": name, "one core ms": one, "all cores ms": every, "ratio": one / every}
        for name, one, every in zip(options.programs, *columns, strict=True)
    ]
    print(f"{report.records(rows)}\n\n{machine.describe()}")


if __name__ == "__main__":
    main()
