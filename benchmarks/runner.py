"""Times each target in jaxkernels-run, from a bundle with an empty environment, and in JAX."""

import argparse
import re
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxkernels
from benchmarks import machine
from jaxkernels._src.core import registry
from jaxkernels._src.core.signature import Field, Signature
from jaxkernels._src.export.bundle import write_bundle

LIMIT = 1.2
_TRUE_FLAGS = ("left", "lower", "symmetrize")


class Call(NamedTuple):
    function: Callable[..., Any]
    operands: list[np.ndarray]


def _operand(field: Field, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Valid pivots, or matrices that every target can factor."""
    rng = np.random.default_rng(list(field.name.encode()))
    if dtype.kind == "i":
        return rng.integers(shape[-1], size=shape, dtype=dtype)
    real = np.finfo(dtype).dtype
    parts = dtype.itemsize // real.itemsize
    x = rng.random((*shape[:-1], parts * shape[-1]), real).view(dtype) / shape[-1]
    x = np.triu(x) if field.name in ("s", "t") else x  # Schur forms.
    return x + 2 * np.eye(*shape[-2:], dtype=dtype) if len(field.core) == 2 else x


def sizes_at(target: registry.Target, n: int) -> dict[str, int]:
    """The dimensions of a call at order n that are not n."""
    name = target.name.removeprefix("jaxkernels_")
    if name in ("gehrd", "stev", "sytrd"):
        return {"k": n - 1}
    if name == "pbtrf":  # The drawn operand is positive definite only as a diagonal.
        return {"w": 1}
    return {"l": 1, "h": n // 2 + 1, "t": 0, "w": 3, "f": 4}


def call_of(target: registry.Target, dtype: str, batch: int, n: int) -> Call:
    """One call, made from the target's signature, which must have no field of type `any`."""
    signature = Signature.parse(target.signature, target.attributes)
    sizes = sizes_at(target, n)

    def describe(field: Field) -> tuple[tuple[int, ...], np.dtype]:
        return (batch, *(sizes.get(axis, n) for axis in field.core)), field.dtype(np.dtype(dtype))

    results = [jax.ShapeDtypeStruct(*describe(field)) for field in signature.results]
    attributes = {
        name: name in _TRUE_FLAGS if kind is np.bool_ else kind(1)
        for name, kind in signature.attributes.items()
    }
    return Call(
        lambda *operands: jax.ffi.ffi_call(target.name, results)(*operands, **attributes),
        [_operand(field, *describe(field)) for field in signature.operands],
    )


def fused_product(n: int) -> Call:
    """What cuBLASLt serves on a GPU."""
    rng = np.random.default_rng(0)
    return Call(
        lambda a, b, bias: [jaxkernels.matmul(a, b, bias=bias, activation="relu")],
        [rng.standard_normal(shape, np.float32) for shape in [(n, n), (n, n), (n,)]],
    )


def together(calls: Sequence[Call]) -> Call:
    def function(*operands: Any) -> list[Any]:
        unused = iter(operands)
        return [x for call in calls for x in call.function(*(next(unused) for _ in call.operands))]

    return Call(function, [operand for call in calls for operand in call.operands])


def _calls(platform: str, batch: int, options: argparse.Namespace) -> dict[str, Call]:
    """Without the targets that run only the code that a module carries."""
    calls = {}
    for name, target in registry.LIBRARIES[platform].targets.items():
        name = name.removeprefix("jaxkernels_")
        carried = name in ("cubin", "fused", "fused_choice", "fused_cuda")
        if carried or (options.targets and name not in options.targets):
            continue
        fused = name == "fused_matmul"
        calls[name] = (
            fused_product(2048) if fused else call_of(target, target.dtypes[0], batch, options.size)
        )
    return (
        {f"{len(calls)} in one module": together([*calls.values()])}
        if options.together and calls
        else calls
    )


def seconds_in_runner(folder: Path, operands: Sequence[Any], platform: str, repeat: int) -> float:
    """The median for `folder`/module, run from the bundle beside it with an empty environment."""
    command = ["../bundle/jaxkernels-run", "module", "--out", "out", "--platform", platform]
    command += ["--repeat", str(repeat)]
    for i, operand in enumerate(operands):
        np.save(folder / f"in{i}.npy", operand)
        command.append(f"in{i}.npy")
    printed = subprocess.check_output(command, cwd=folder, env={}, text=True)
    return float(re.findall(r"median (\S+) ms", printed)[0]) / 1e3


def _compare(call: Call, platform: str, folder: Path, options: argparse.Namespace) -> list[float]:
    """The median seconds in JAX and in the runner: of each, the least over the rounds."""
    jitted, operands = jax.jit(call.function), jax.device_put(call.operands)
    jaxkernels.export.save(jaxkernels.export.export(jitted)(*operands), folder / "module")

    def run() -> None:
        jax.block_until_ready(jitted(*operands))

    rounds = []
    for _ in range(options.rounds):
        in_jax = np.median(timeit.repeat(run, number=1, repeat=1 + options.repeat)[1:])
        rounds.append([in_jax, seconds_in_runner(folder, call.operands, platform, options.repeat)])
    for i, expected in enumerate(jitted(*operands)):
        if not np.array_equal(np.load(folder / f"out/{i}.npy"), expected):
            sys.exit(f"result {i} differs from JAX's")
    return np.min(rounds, axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.runner", description=__doc__)
    add = parser.add_argument
    add("--targets", nargs="+", metavar="NAME", help="without the prefix jaxkernels_")
    add("--together", action="store_true", help="time one module that calls them all")
    add("--size", type=int, default=8, help="the matrices' order")
    add("--batch", type=int, help="by default 2^20 elements on a CPU, and 2^24 on a GPU")
    add("--repeat", type=int, default=100, help="timed runs for each side in each round")
    add("--rounds", type=int, default=6)
    options = parser.parse_args()
    machine.prepare()  # JAX then keeps freed memory, as the runner does.
    gpu = machine.is_gpu()
    platform = "cuda" if gpu else "cpu"
    batch = options.batch or max(1, 2 ** (24 if gpu else 20) // options.size**2)

    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        write_bundle(Path(folder, "bundle"), [platform])
        print(f"{'Target':28}{'JAX, ms':>10}{'Runner, ms':>12}{'Ratio':>8}")
        for name, call in _calls(platform, batch, options).items():
            # New files, since replacing one can wait until the whole bundle is on disk.
            with tempfile.TemporaryDirectory(dir=folder) as files:
                in_jax, in_runner = _compare(call, platform, Path(files), options)
            ratios.append(in_runner / in_jax)
            print(f"{name:28}{1e3 * in_jax:10.3f}{1e3 * in_runner:12.3f}{ratios[-1]:8.2f}")
    if not ratios:
        parser.error("no target was timed")
    mean, missed = np.exp(np.mean(np.log(ratios))), sum(ratio > LIMIT for ratio in ratios)
    print(
        f"Results equal. Geometric mean {mean:.2f}, most {max(ratios):.2f}, {missed} above {LIMIT}."
    )


if __name__ == "__main__":
    main()
