"""The example and the benchmark's cases run and check their results. Their speed is not judged."""

import pytest

from support.process import run_python

pytestmark = pytest.mark.any_jax


def test_stability_map(tmp_path):
    image = tmp_path / "map.png"
    output = run_python("examples/stability_map.py", "--points", 24, "--output", image).stdout
    assert "the map agrees with the Routh-Hurwitz criterion" in output
    assert image.read_bytes().startswith(b"\x89PNG")


def test_benchmark_cases():
    filters = ["--ops", "eig", "schur", "--sizes", 5, "--dtypes", "float32", "--seconds", 0]
    assert "eigenproblems and target" in run_python("-m", "benchmarks", *filters).stdout
