"""Prints the figures of `race.py --json` as a Markdown table, and draws them."""
import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from race import Figures, speedup

RUNTIMES = {"kiln": "Kiln", "onnxruntime": "ONNX Runtime", "tensorflow": "TensorFlow",
            "pytorch": "PyTorch"}
Rows = dict[str, dict[str, Figures]]


def duration(microseconds: float) -> str:
    for size, unit in [(1e6, "s"), (1e3, "ms")]:
        if microseconds >= 0.9995 * size:
            return f"{microseconds / size:.3g} {unit}"
    return f"{microseconds:.3g} µs"


def print_table(rows: Rows) -> None:
    header = ["workload", *RUNTIMES.values(), "fastest peer / Kiln", "Kiln's peak memory"]
    print(f"| {' | '.join(header)} |\n| --- |{' ---: |' * (len(header) - 1)}")
    for name, row in rows.items():
        times = [duration(row[who]["us"]) if who in row else "" for who in RUNTIMES]
        print(f"| {name} | {' | '.join(times)} | {speedup(row):.2f} | "
              f"{row['kiln']['mib']:.0f} MiB |")


def draw(rows: Rows, file: Path) -> None:
    """Bars start at 1, so that wins point right and losses left."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kiln"})
    ratios = [speedup(row) for row in rows.values()]
    figure = Figure(figsize=(7, 1 + 0.3 * len(rows)))
    axes = figure.subplots()
    bars = axes.barh(list(rows), [ratio - 1 for ratio in ratios], left=1,
                     color=["#0b4f8a" if ratio >= 1 else "#c4391d" for ratio in ratios])
    axes.bar_label(bars, [f"{ratio:.2f}×" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(1, *ratios) / 1.6, max(1, *ratios) * 1.8)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("The fastest peer's time over Kiln's")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, bbox_inches="tight", facecolor="white", metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", nargs="+", type=Path, help="files that race.py wrote")
    parser.add_argument("--chart", type=Path, help="the SVG file to draw")
    options = parser.parse_args()
    rows: Rows = {}
    for file in options.figures:
        rows |= json.loads(file.read_text())
    print_table(rows)
    if options.chart:
        draw(rows, options.chart)


if __name__ == "__main__":
    main()
