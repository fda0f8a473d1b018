"""Builds a C++ kernel against the installed jaxkernels, and uses it from JAX and from the runner.

It needs CMake and a C++ compiler. With a GPU and nvcc it builds and uses the CUDA kernel too.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax import Array

import jaxkernels


def run(*command: Any) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


def build(folder: Path, with_cuda: bool) -> Path:
    if not shutil.which("cmake"):
        sys.exit("This example needs CMake: pip install cmake")
    package = run(sys.executable, "-m", "jaxkernels", "cmake-dir")
    options = [f"-Djaxkernels_DIR={package}", "-DCMAKE_BUILD_TYPE=Release"]
    if with_cuda:
        options += ["-DWITH_CUDA=ON", "-DCMAKE_CUDA_ARCHITECTURES=native"]
    run("cmake", "-S", Path(__file__).parent, "-B", folder, *options)
    run("cmake", "--build", folder, "--parallel", os.cpu_count() or 1)
    return folder / "libcustom_kernel.so"


def in_plain_jax(a: Array, b: Array, *, shift: float, transpose: bool) -> Array:
    shifted = a + shift * jnp.eye(len(b), dtype=a.dtype)
    return jax.scipy.linalg.solve_triangular(shifted, b, trans=int(transpose), lower=True)


def make_solve() -> Callable[..., Array]:
    def vjp(operands: Any, x: Array, cotangent: Array, *, shift: float, transpose: bool) -> Any:
        db = solve(operands[0], cotangent, shift=shift, transpose=not transpose)
        return -jnp.tril(jnp.outer(x, db) if transpose else jnp.outer(db, x)), db

    solve = jaxkernels.extend.kernel("shifted_solve", vjp=vjp, fallback=in_plain_jax)
    return solve


def check(label: str, actual: Any, expected: Any) -> None:
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-4, atol=1e-5)
    print(f"{label}: agrees with plain JAX")


def run_exported(fn: Any, arrays: list[np.ndarray], library: Path, platform: str) -> np.ndarray:
    """Runs `fn` in a process without Python."""
    folder = library.parent
    exported = jaxkernels.export.export(jax.jit(fn), platforms=[platform])(*arrays)
    jaxkernels.export.save(exported, folder / "module")
    inputs = [folder / f"input{i}.npy" for i in range(len(arrays))]
    for path, array in zip(inputs, arrays, strict=True):
        np.save(path, array)
    options = ["--library", library, "--platform", platform, "--out", folder / "results"]
    run("jaxkernels-run", folder / "module", *inputs, *options)
    return np.load(folder / "results/0.npy")


def main(folder: Path) -> None:
    with_cuda = jax.default_backend() == "gpu" and bool(shutil.which("nvcc"))
    library = build(folder, with_cuda)
    for target in jaxkernels.extend.load_library(library):
        print(f"loaded {target.name} for {target.platform}: {target.signature}")

    rng = np.random.default_rng(0)
    a = rng.uniform(-0.5, 0.5, (1000, 6, 6)).astype(np.float32)
    b = rng.normal(size=(1000, 6)).astype(np.float32)
    solve = make_solve()

    def ours(a: Array, b: Array) -> Array:
        return solve(a, b, shift=3.0, transpose=False)

    def reference(a: Array, b: Array) -> Array:
        return in_plain_jax(a, b, shift=3.0, transpose=False)

    def gradient(fn: Any) -> Any:
        return jax.grad(lambda a, b: jnp.sin(jax.vmap(fn)(a, b)).sum(), argnums=(0, 1))(a, b)

    expected = jax.vmap(reference)(a, b)
    check("jit", jax.jit(ours)(a[0], b[0]), expected[0])
    check("vmap", jax.vmap(ours)(a, b), expected)
    check("grad", gradient(ours), gradient(reference))
    print(jaxkernels.explain(jax.vmap(ours), a, b))

    platform = "cuda" if with_cuda else "cpu"
    has_plugin = with_cuda or any(Path(path, "xla_plugins").is_dir() for path in sys.path)
    if has_plugin and shutil.which("jaxkernels-run"):
        check("jaxkernels-run", run_exported(ours, [a, b], library, platform), expected)
    else:
        print("jaxkernels-run: skipped; install jaxkernels[run] and put its scripts on PATH")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
