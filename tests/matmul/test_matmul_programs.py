"""The benchmark's cases run and check their results. Their speed is not judged."""

import pytest

from support.process import run_python

pytestmark = pytest.mark.any_jax


def test_benchmark_cases():
    filters = ["--ops", "dense_gelu_4096", "--sizes", 512, "--dtypes", "float32", "--seconds", 0]
    assert "ours TFLOP/s" in run_python("-m", "benchmarks", *filters).stdout
