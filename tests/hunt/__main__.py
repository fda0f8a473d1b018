"""Hunts on JAX's default device. Run it as `PYTHONPATH=tests python -m hunt`."""

import argparse
import collections
import concurrent.futures
import itertools
import multiprocessing
import os
import sys

import numpy as np

from hunt.families import FAMILIES
from hunt.search import ITERATIONS, search

ENTRIES_AT_ONCE = 2**16  # Of one family.


def _tasks(iteration, total, seed):
    """Equal shares of at least `total` matrices for each dtype, order and family."""
    _, dtypes, orders = ITERATIONS[iteration]
    share = -(-total // (len(dtypes) * len(orders) * len(FAMILIES)))
    for dtype, n in itertools.product(dtypes, orders):
        parts = -(-share * n * n // ENTRIES_AT_ONCE)
        for part in range(parts):
            yield iteration, dtype, n, tuple(FAMILIES), -(-share // parts), (seed, part)


def main():
    parser = argparse.ArgumentParser(prog="python -m hunt", description=__doc__)
    add = parser.add_argument
    add("--iterations", nargs="+", choices=ITERATIONS, default=ITERATIONS)
    add("--matrices", type=int, default=1_000_000, help="for each iteration")
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=os.cpu_count(), help="processes")
    add("--save", metavar="FILE", help="write the matrices found to this .npz file")
    options = parser.parse_args()
    os.environ.update(
        JAX_ENABLE_X64="1", OPENBLAS_NUM_THREADS="1", XLA_PYTHON_CLIENT_PREALLOCATE="false"
    )

    found = {}
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(options.jobs, context) as pool:
        for iteration in options.iterations:
            tasks = list(_tasks(iteration, options.matrices, options.seed))
            results = list(pool.map(search, *zip(*tasks, strict=True)))
            findings = [finding for some, _ in results for finding in some]
            tried = sum(len(families) * count for *_, families, count, _ in tasks)
            largest = max(error for _, error in results)
            print(f"{iteration}: {len(findings)} in {tried:,}; largest error {largest:.3g} n eps")
            kinds = collections.defaultdict(list)
            for finding in findings:
                kind = f"{finding.family} {finding.matrix.dtype}"
                found[f"{iteration} {kind} {len(kinds[kind])}"] = finding.matrix
                kinds[kind].append(finding)
            for kind, some in kinds.items():
                worst = some[np.argmax([finding.ours for finding in some])]
                print(f"  {kind}: {len(some)}, up to {worst.ours:.3g} (LAPACK {worst.lapack:.3g})")
            sys.stdout.flush()
            if options.save:
                np.savez_compressed(options.save, **found)
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
