"""Running the native executable on files, and building the C that stands in for others' code."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from jaxkernels._src.core import registry
from jaxkernels._src.export import bundle
from support import on_gpu

HERE = Path(__file__).parent
RUNNER = registry.LIBRARY_FOLDER / "jaxkernels-run"
INCLUDE = registry.LIBRARY_FOLDER / "include"
PLATFORM = "cuda" if on_gpu() else "cpu"

try:
    PACKAGES, _name = bundle.find_plugin(PLATFORM)
    PLUGIN = PACKAGES / _name
except FileNotFoundError:
    PACKAGES = PLUGIN = None

needs_runner = pytest.mark.skipif(not RUNNER.exists(), reason="jaxkernels-run was not built")
needs_plugin = pytest.mark.skipif(
    not (RUNNER.exists() and PLUGIN), reason="needs jaxkernels-run and a PJRT plugin"
)


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def call(*command, **options):
    return subprocess.run(
        list(map(str, command)), capture_output=True, errors="replace", timeout=600, **options
    )


def succeed(*command, **options):
    result = call(*command, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def run(*arguments, prefix=(), **options):
    """The native executable, on the device that the tests use."""
    environment = os.environ | {"JAXKERNELS_PLUGIN_PATH": str(PACKAGES or "")}
    return call(*prefix, RUNNER, "--platform", PLATFORM, *arguments, env=environment, **options)


def write(path, contents):
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def save_inputs(folder, arrays):
    paths = [folder / f"in{i}.npy" for i in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return paths


def load_results(folder):
    return [np.load(folder / f"{i}.npy") for i in range(len(list(folder.iterdir())))]


def calling(target, typed=True):
    """A module that passes a float32[2,3] through a target."""
    return f"""
      func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {{
        %y = stablehlo.custom_call @{target}(%x) {{api_version = {4 if typed else 2} : i32}}
            : (tensor<2x3xf32>) -> tensor<2x3xf32>
        return %y : tensor<2x3xf32>
      }}"""


def build_library(path, source, **definitions):
    defines = [f"-D{name}={value}" for name, value in definitions.items()]
    compiler = [tool("cc"), "-std=c99", "-Werror"] if source.endswith(".c") else [tool("c++")]
    flags = ["-Wall", "-Wextra", "-shared", "-fPIC", f"-I{INCLUDE}", *defines]
    succeed(*compiler, *flags, HERE / source, "-o", path)
    return path
