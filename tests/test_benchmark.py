"""The benchmark and the quickstart run and check their own results. Their speed is not judged."""

import json

import pytest

from support.process import run_python


@pytest.mark.any_jax
def test_benchmark_writes_its_table_json_and_plot(tmp_path):
    data, image = tmp_path / "rows.json", tmp_path / "plot.png"
    filters = ["--ops", "solve", "cholesky", "--sizes", 4, "--dtypes", "float32", "--seconds", 0]
    table = run_python("-m", "benchmarks", *filters, "--json", data, "--plot", image).stdout
    assert "factorisations and target" in table
    rows = json.loads(data.read_text())["rows"]
    assert {row["kind"] for row in rows} == {"batched", "eager", "shared"}
    assert all(row["ns"]["copy"] > 0 and "stock" not in row["served_by"] for row in rows)
    batches = [row["ns"] for row in rows if row["kind"] == "batched"]
    assert all(times["floor"] >= times["copy"] for times in batches) and "over the floor" in table
    assert image.read_bytes().startswith(b"\x89PNG")


def test_whole_programs_agree_with_stock():
    programs = ["--programs", "point_normals", "vecchia_gp", "--dtypes", "float64", "--seconds", 0]
    assert run_python("-m", "benchmarks.programs", *programs).stdout.count("True") == 2


@pytest.mark.any_jax
def test_quickstart():
    assert "the results agree" in run_python("examples/quickstart.py").stdout
