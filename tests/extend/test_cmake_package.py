"""The installed CMake package, with the system's own CMake, which may be as old as 3.25."""

import os
import shutil
import subprocess

import pytest

from jaxkernels._src.core import registry
from support.process import ROOT

CMAKE = shutil.which("cmake", path=os.defpath)
FIND = "find_package(jaxkernels CONFIG REQUIRED)"
ENABLE = "enable_language(CUDA)"

pytestmark = [pytest.mark.skipif(not CMAKE, reason="needs the system's CMake"), pytest.mark.any_jax]


def cmake(*arguments):
    result = subprocess.run([CMAKE, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def configure(source, build):
    cmake("-S", source, "-B", build, f"-Djaxkernels_DIR={registry.LIBRARY_FOLDER / 'cmake'}")


def test_the_pjrt_example_configures(tmp_path):
    configure(ROOT / "examples/pjrt", tmp_path)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(
    ("steps", "feature"),
    [((FIND, ENABLE), "cxx_std_20"), ((ENABLE, FIND), "cuda_std_20")],
    ids=["found first", "enabled first"],
)
def test_cuda_sources_get_cxx20(steps, feature, tmp_path):
    lines = [
        "cmake_minimum_required(VERSION 3.25)",
        "project(mine CXX)",
        *steps,
        "add_library(mine OBJECT mine.cu)",
        f"target_compile_features(mine PRIVATE {feature})",
        "target_link_libraries(mine PRIVATE jaxkernels::headers)",
    ]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    (tmp_path / "mine.cu").write_text("static_assert(__cplusplus >= 202002L);\n")
    configure(tmp_path, tmp_path / "build")
    cmake("--build", tmp_path / "build")
