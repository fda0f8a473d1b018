"""Times each target in the installed library and in a rival, in turns, in one process.

The rival is another build, or on a GPU the generic driver. A ratio above 1 favours the installed.
"""

import argparse
import functools
import itertools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxkernels
from benchmarks import cells, machine
from benchmarks.runner import sizes_at
from jaxkernels._src.core import registry
from jaxkernels._src.core.signature import Field, Signature

_CLASSES = {"n <= 4": 4, "5-16": 16, "17-64": 64, "65-128": 128}
_QUEUED_CALLS = 4
_TRUE_FLAGS = ("left", "lower", "symmetrize")
# Their input may be any matrix. The others get one with a strong diagonal.
_GENERAL = ("geqrf", "qr", "syevd", "gesdd", "gehrd", "gees", "geev", "getrf", "expm")
_SKIPPED = ("cubin", "fused", "fft", "rfft", "irfft", "lu_pivots")


@functools.partial(jax.jit, static_argnums=1)
def _repeated(members: Array, count: int) -> Array:
    return members[jnp.arange(count) % len(members)]


def _operand(name: str, field: Field, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """A few members, repeated, since drawing them all would take longer than the timing."""
    rng, n = np.random.default_rng(0), shape[-1] if field.core else 1
    few = (min(shape[0], 1021, 2**20 // n**2), *shape[1:])
    if dtype.kind == "i":
        x = np.maximum(rng.integers(n, size=few), np.arange(n))
    else:
        x = rng.standard_normal((*few, 2)) @ ([1, 1j] if dtype.kind == "c" else [1, 0]) / n**0.5
        x = x if field.core else 0 * x  # A tolerance.
        x = x if name in _GENERAL or len(field.core) < 2 else x / 2 + 2 * np.eye(*shape[-2:])
    return _repeated(x.astype(dtype), shape[0])


def _least_seconds(
    programs: Sequence[Any], operands: Sequence[Array], budget: float
) -> list[float]:
    """Several calls are queued at a time, which on a GPU hides the cost of dispatching them."""
    jax.block_until_ready([program(*operands) for program in programs])
    least, end = [np.inf] * len(programs), time.perf_counter() + budget
    for rounds in itertools.count(1):
        for i, program in enumerate(programs):
            calls = _QUEUED_CALLS if machine.is_gpu() and least[i] < 1e-3 else 1
            start = time.perf_counter()
            jax.block_until_ready([program(*operands) for _ in range(calls)])
            least[i] = min(least[i], (time.perf_counter() - start) / calls)
        if rounds >= 3 and time.perf_counter() > end:
            break
    return least


def _time(target: registry.Target, dtype: str, n: int, options: argparse.Namespace) -> list[float]:
    """Nanoseconds a member: the installed library's, then the rival's."""
    signature, gpu = Signature.parse(target.signature, target.attributes), machine.is_gpu()
    name = target.name.removeprefix("jaxkernels_")
    batch = max(cells.batch_of(n, n, gpu)[0] // options.shrink, 1)
    sizes = {"p": 0} if name == "geev" else sizes_at(target, n)

    def describe(field: Field) -> tuple[tuple[int, ...], np.dtype]:
        return (batch, *(sizes.get(axis, n) for axis in field.core)), field.dtype(np.dtype(dtype))

    results = [jax.ShapeDtypeStruct(*describe(field)) for field in signature.results]
    if gpu:  # Ample for either build.
        workspace = 132 * 13 * (n + 2) ** 2 * np.dtype(dtype).itemsize
        results.append(jax.ShapeDtypeStruct((1, workspace), np.uint8))
    attributes = {
        name: name in _TRUE_FLAGS if kind is np.bool_ else kind(1)
        for name, kind in signature.attributes.items()
    }
    operands = [_operand(name, field, *describe(field)) for field in signature.operands]
    programs = [
        jax.jit(lambda *xs, call=call: jax.ffi.ffi_call(call, results)(*xs, **attributes))
        for call in (target.name, f"rival_{target.name}")
    ]
    return [
        1e9 * seconds / batch for seconds in _least_seconds(programs, operands, options.seconds)
    ]


def _register_rival(path: Path) -> set[str]:
    """Returns the names of its targets, of which an earlier build has fewer."""
    targets = list(registry.read(path)[1])
    for target, handler in targets:
        jax.ffi.register_ffi_target(f"rival_{target.name}", handler, platform=target.platform)
    return {target.name for target, _ in targets}


def _register_generic_copy(path: Path, folder: str) -> set[str]:
    """Each copy of the library reads the switch at its first call."""
    jax.block_until_ready(jaxkernels.linalg.cholesky(jnp.eye(2)))
    os.environ["JAXKERNELS_CUDA_KERNELS"] = "generic"
    return _register_rival(Path(shutil.copy(path, folder)))


def _summary(name: str, rows: Sequence[dict[str, Any]]) -> Iterator[str]:
    yield f"{name:14}"
    for least, most in itertools.pairwise([0, *_CLASSES.values()]):
        ratios = [row["ns"][1] / row["ns"][0] for row in rows if least < row["n"] <= most]
        mean = np.exp(np.mean(np.log(ratios))) if ratios else None
        yield f"{mean:8.2f} ({min(ratios):.2f})" if mean else " " * 15


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.builds", description=__doc__)
    add = parser.add_argument
    add("rival", help="another installation's jaxkernels/_lib, or `generic`")
    add("--targets", nargs="+", metavar="NAME", help="without the prefix jaxkernels_")
    add("--sizes", nargs="+", type=int, default=cells.ORDERS, metavar="N")
    add("--dtypes", nargs="+", default=["float32", "float64"])
    add("--seconds", type=float, default=0.1, help="the time to spend on each cell")
    add("--shrink", type=int, default=1, help="divide the batches by this")
    add("--json", type=Path, help="write every measurement to this file")
    options = parser.parse_args()
    machine.prepare()
    library = registry.LIBRARIES["cuda" if machine.is_gpu() else "cpu"]
    with tempfile.TemporaryDirectory() as folder:
        if options.rival == "generic":
            shared = _register_generic_copy(Path(library.path), folder)
        else:
            shared = _register_rival(Path(options.rival, Path(library.path).name))

    print(f"{machine.describe()}\nThe rival's time over ours: geometric mean (least)")
    print(" " * 14 + "".join(f"{label:>15}" for label in _CLASSES))
    rows: list[dict[str, Any]] = []
    for target in library.targets.values():
        name = target.name.removeprefix("jaxkernels_")
        chosen = name in (options.targets or [name]) and not name.startswith(_SKIPPED)
        if not chosen or target.name not in shared:
            continue
        # A target without real types gets the complex ones of the same precision.
        dtypes = [
            dtype if dtype in target.dtypes else np.result_type(dtype, np.complex64).name
            for dtype in options.dtypes
        ]
        new = [
            {"target": name, "dtype": dtype, "n": n, "ns": _time(target, dtype, n, options)}
            for dtype, n in itertools.product(dtypes, options.sizes)
        ]
        print("".join(_summary(name, new)), flush=True)
        rows += new
        if options.json:
            options.json.write_text(json.dumps(rows))
    print("".join(_summary("All", rows)))


if __name__ == "__main__":
    main()
