"""Prints the figures of `race.py --json` as a Markdown table, and draws them."""
import argparse
import json
import statistics
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from race import Figures, fastest_peer, speedup
from workloads import RUNTIMES, TRAINING

Rows = dict[str, dict[str, Figures]]


def duration(microseconds: float) -> str:
    for size, unit in [(1e6, "s"), (1e3, "ms")]:
        if microseconds >= 0.9995 * size:
            return f"{microseconds / size:.3g} {unit}"
    return f"{microseconds:.3g} µs"


def print_table(rows: Rows, all_columns: bool) -> None:
    timed = [who for who in RUNTIMES if any(who in row for row in rows.values())]
    times = ["Kiln", "fastest peer", "its time"]
    if all_columns:
        times = [RUNTIMES[who] for who in timed]
    header = ["workload", *times, "fastest peer / Kiln", "Kiln's peak memory"]
    rules = ["---" if title in ("workload", "fastest peer") else "---:" for title in header]
    print(f"| {' | '.join(header)} |\n| {' | '.join(rules)} |")
    for name, row in rows.items():
        peer = fastest_peer(row)
        if all_columns:
            cells = [duration(row[who]["us"]) if who in row else "" for who in timed]
        else:
            cells = [duration(row["kiln"]["us"]), RUNTIMES[peer], duration(row[peer]["us"])]
        print(f"| {name} | {' | '.join(cells)} | {speedup(row):.2f} | "
              f"{row['kiln']['mib']:.0f} MiB |")


def print_means(rows: Rows) -> None:
    print()
    for kind, trains in [("inference", False), ("training", True)]:
        ratios = [speedup(row) for name, row in rows.items() if (name in TRAINING) == trains]
        if ratios:
            print(f"Over the {kind} workloads ({len(ratios)}), the ratio's geometric mean is "
                  f"{statistics.geometric_mean(ratios):.2f} and its median "
                  f"{statistics.median(ratios):.2f}.")


def draw(rows: Rows, file: Path) -> None:
    """Bars start at 1, so that wins point right and losses left."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kiln"})
    names = sorted(rows, key=lambda name: (name in TRAINING, -speedup(rows[name])))
    ratios = [speedup(rows[name]) for name in names]
    figure = Figure(figsize=(7, 1 + 0.22 * len(rows)))
    axes = figure.subplots()
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1,
                     color=["#0b4f8a" if ratio >= 1 else "#c4391d" for ratio in ratios])
    axes.bar_label(bars, [f"{ratio:.2f}×" for ratio in ratios], padding=3, fontsize=9)
    inference_count = sum(name not in TRAINING for name in names)
    if 0 < inference_count < len(names):
        axes.axhline(inference_count - 0.5, color="gray", linewidth=0.8, linestyle=":")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(1, *ratios) / 1.6, max(1, *ratios) * 1.8)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("The fastest peer's time over Kiln's")
    axes.set_ylim(len(names) - 0.3, -0.7)
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, bbox_inches="tight", facecolor="white", metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", nargs="+", type=Path, help="files that race.py wrote")
    parser.add_argument("--chart", type=Path, help="the SVG file to draw")
    parser.add_argument("--all-columns", action="store_true", help="show every runtime's time")
    options = parser.parse_args()
    rows: Rows = {}
    for file in options.figures:
        rows |= json.loads(file.read_text())
    for name in [name for name, row in rows.items() if len(row) < 2]:
        print(f"{name} is left out: no peer ran it", file=sys.stderr)
        del rows[name]
    if not rows:
        sys.exit("there is nothing to compare")
    print_table(rows, options.all_columns)
    print_means(rows)
    if options.chart:
        draw(rows, options.chart)


if __name__ == "__main__":
    main()
