"""The example and the benchmark's cases run and check their results. Their speed is not judged."""

import pytest

from support.process import run_python

pytestmark = pytest.mark.any_jax


def test_rigid_alignment():
    output = run_python("examples/rigid_alignment.py", "--sets", 200).stdout
    assert "the rotations and the gradients are right" in output


def test_benchmark_cases():
    filters = ["--ops", "qr", "eigh", "svd", "--sizes", 5, "--dtypes", "float32", "--seconds", 0]
    assert "decompositions and target" in run_python("-m", "benchmarks", *filters).stdout
