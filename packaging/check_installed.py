"""Checks installed wheels as a user meets them: away from the checkout, with no compiler on PATH.

It runs the quickstart, and a fused module in `jaxkernels-run`, on JAX's default device.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxkernels

QUICKSTART = Path(__file__).resolve().parents[1] / "examples" / "quickstart.py"


def run(folder: Path, *command: str) -> str:
    environment = os.environ | {"PATH": str(Path(sys.executable).parent)}
    result = subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    print(result.stdout)
    return result.stdout


def check_quickstart(folder: Path) -> None:
    shutil.copy(QUICKSTART, folder)
    if "fused:" not in run(folder, sys.executable, QUICKSTART.name):
        sys.exit("The quickstart was not fused.")


def check_runner(folder: Path) -> None:
    a = np.eye(3, dtype=np.float32) + np.random.default_rng(0).random((100, 3, 3), np.float32) / 4
    platform = "cpu" if jax.default_backend() == "cpu" else "cuda"
    exported = jaxkernels.export.export(jax.jit(lambda a: jaxkernels.linalg.inv(a) + a))(a)
    jaxkernels.export.save(exported, folder / "module", fuse="always")
    np.save(folder / "a.npy", a)
    run(folder, "jaxkernels-run", "module", "a.npy", "--out", "out", "--platform", platform)
    np.testing.assert_allclose(np.load(folder / "out/0.npy"), np.linalg.inv(a) + a, atol=1e-5)
    print("jaxkernels-run gives the right result")


if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Processes share the GPU.
    with tempfile.TemporaryDirectory() as name:
        run(Path(name), sys.executable, "-m", "jaxkernels")
        check_quickstart(Path(name))
        check_runner(Path(name))
