"""Tables and the plot, from the rows that `measure` returns."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from benchmarks.operation import LEAST_RATIO, Family

Row = dict[str, Any]


def _table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def records(rows: Sequence[Row]) -> str:
    """Rows with the same keys, a column for each."""
    lines = [[_number(v) if isinstance(v, float) else str(v) for v in row.values()] for row in rows]
    return _table([list(rows[0]), *lines])


def _shape(row: Row) -> str:
    return "x".join(map(str, row["shape"]))


def cells(rows: Sequence[Row]) -> str:
    timed = list(dict.fromkeys(name for row in rows for name in row["ns"]))
    optional = ("one_core_ratio", "ours TFLOP/s", "stock TFLOP/s")
    ratios = ["ratio", *(name for name in optional if any(name in row for row in rows))]
    lines = [
        ["operation", "kind", "shape", "dtype", *(f"{name} ns" for name in timed), *ratios, ""]
    ]
    for row in rows:
        numbers = [*map(row["ns"].get, timed), *map(row.get, ratios)]
        route = "stock route" if "stock" in row["served_by"] else ""
        lines.append(
            [
                row["operation"],
                row["kind"],
                _shape(row),
                row["dtype"],
                *map(_number, numbers),
                route,
            ]
        )
    return _table(lines)


def _over_floor(row: Row) -> float:
    return row["ns"]["ours"] / row["ns"]["floor"]


def _class_means(
    rows: Sequence[Row], family: Family, figure: Callable[[Row], float] = itemgetter("ratio")
) -> list[float | None]:
    tops = list(family.classes.values())
    groups = (
        [figure(row) for row in rows if low < row["shape"][-1] <= high]
        for low, high in zip([0, *tops], tops, strict=False)
    )
    return [statistics.geometric_mean(group) if group else None for group in groups]


def _family_table(rows: Sequence[Row], family: Family, gpu: bool) -> str:
    rival = "our CPU" if "cpu" in rows[0]["ns"] else "SciPy" if family.beyond_jax else "stock"
    lines = [[f"times faster than {rival}", *family.classes]]
    for name in dict.fromkeys(row["operation"] for row in rows):
        means = _class_means([row for row in rows if row["operation"] == name], family)
        lines.append([name, *map(_number, means)])
    targets = family.gpu if gpu else family.cpu
    verdicts = [
        "" if mean is None else f"{_number(mean)} {'>=' if mean >= target else 'MISSES'} {target}"
        for mean, target in zip(_class_means(rows, family), targets, strict=True)
    ]
    lines.append([f"{family.name} and target", *verdicts])
    if floored := [row for row in rows if "floor" in row["ns"]]:
        label = f"our time over the floor (at most {_number(max(map(_over_floor, floored)))})"
        lines.append([label, *map(_number, _class_means(floored, family, _over_floor))])
    return _table(lines) + "\n"


def blocked(rows: Sequence[Row], targets: Mapping[str, float | None]) -> str:
    """Large matrices on a GPU, over both real types."""

    def mean(name: str, orders: Sequence[int]) -> float | None:
        times = [r["ns"] for r in rows if r["operation"] == name and r["shape"][-1] in orders]
        ratios = [min(ns["stock"], ns.get("torch", ns["stock"])) / ns["ours"] for ns in times]
        return statistics.geometric_mean(ratios) if ratios else None

    orders = sorted({row["shape"][-1] for row in rows})
    lines = [["over the faster of stock and PyTorch", *map(str, orders), "all", "target"]]
    for name in dict.fromkeys(row["operation"] for row in rows):
        means = [*(mean(name, [n]) for n in orders), mean(name, orders)]
        lines.append([name, *map(_number, (*means, targets[name]))])
    return _table(lines)


def summary(rows: Sequence[Row], families: Sequence[Family], gpu: bool) -> str:
    tables = []
    for family in families:
        if members := [r for r in rows if r["family"] == family.name and r["kind"] == "batched"]:
            tables.append(_family_table(members, family, gpu))
    slow = [
        f"  {row['ratio']:.2f}  {row['operation']} {row['kind']} {_shape(row)} {row['dtype']}"
        for row in rows
        if row["ratio"] < LEAST_RATIO
    ]
    return "\n".join([*tables, f"{len(slow)} of {len(rows)} cases are below {LEAST_RATIO}x", *slow])


def plot(rows: Sequence[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import ScalarFormatter

    rows = [row for row in rows if row["kind"] == "batched"]
    dtypes = list(dict.fromkeys(row["dtype"] for row in rows)) or [""]
    figure = Figure(figsize=(5 * len(dtypes), 4), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, len(dtypes), sharey=True, squeeze=False)[0]
    for axes, dtype in zip(panels, dtypes, strict=True):
        for index, name in enumerate(dict.fromkeys(row["operation"] for row in rows)):
            style = ".-" if index < 10 else ".--"  # There are ten colours.
            line = [r for r in rows if (r["operation"], r["dtype"]) == (name, dtype)]
            axes.plot([r["shape"][-1] for r in line], [r["ratio"] for r in line], style, label=name)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.set(yscale="log", title=dtype, xlabel="matrix order")
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.yaxis.set_major_formatter(ScalarFormatter())
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("times faster than stock JAX")
    panels[-1].legend(fontsize="small", ncols=2)
    figure.savefig(path, dpi=100)
