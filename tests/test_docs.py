"""The manual's code runs, and prints what the manual shows."""

import re
import shutil
import subprocess

import pytest

from jaxkernels._src.core import registry
from support.process import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_samples(page):
    samples = SAMPLE.findall(page.read_text())
    printed = run_python("-c", "\n".join(code for code, _ in samples)).stdout
    assert all(shown in printed for _, shown in samples)


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_fragments(page, folder, before, after):
    """Blocks marked `py` leave out their imports. Triton needs its kernels in a file."""
    lines = ["import jax, jax.numpy as jnp, jaxkernels", before, *blocks(page, "py"), after]
    (folder / "sample.py").write_text("\n".join(lines))
    run_python(folder / "sample.py")


@pytest.mark.any_jax
@pytest.mark.parametrize("kind", [0, 1], ids=["operation", "handler"])
def test_the_libraries_in_extending(kind, tmp_path):
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    (tmp_path / "scale.cc").write_text(blocks("extending.md", "cpp")[kind])
    head = "cmake_minimum_required(VERSION 3.25)\nproject(mine CXX)\n"
    (tmp_path / "CMakeLists.txt").write_text(head + blocks("extending.md", "cmake")[kind])
    package = f"-Djaxkernels_DIR={registry.LIBRARY_FOLDER / 'cmake'}"
    for arguments in ["-B", "build", package], ["--build", "build"]:
        subprocess.run(["cmake", *arguments], cwd=tmp_path, check=True)
    check = "assert jax.grad(lambda x: scale(x, factor=3.0).sum())(jnp.ones(2)).tolist() == [3, 3]"
    run_fragments("extending.md", tmp_path, f"import os; os.chdir({str(tmp_path)!r})", check)


def test_the_kernel_in_triton(tmp_path):
    pytest.importorskip("triton")
    check = "assert (softmax(jnp.ones((3, 4))) == 0.25).all()"
    run_fragments("triton.md", tmp_path, "import triton, triton.language as tl", check)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`+[^`]*`+", "", page.read_text())
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / link).exists(), link
