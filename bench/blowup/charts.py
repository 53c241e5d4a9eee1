"""Draws the blow-up suite's results as SVG."""
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

Series = list[dict[str, float]]  # A point for each stretch of a loop.
Loops = dict[str, Series]  # The forms of one pattern, by their labels in STYLES.

# Forms that leak have warm colours, and the others cold ones. TensorFlow's lines are dashed.
# "kiln run" is a Python script on Kiln, and "Kiln" a loop in C++. No chart has both.
STYLES = {
    "TensorFlow, leaking": {"color": "#e69f00", "linestyle": "--"},
    "TensorFlow, finalized": {"color": "#56b4e9", "linestyle": "--"},
    "kiln run, leaking": {"color": "#c4391d"},
    "kiln run, finalized": {"color": "#0b4f8a"},
    "Kiln, leaking": {"color": "#c4391d"},
    "Kiln, scratch": {"color": "#009e73", "linestyle": ":"},
    "Kiln, finalized": {"color": "#0b4f8a"},
}
AXIS_LABELS = {"nodes": "Nodes", "graph_bytes": "Graph::bytes()",
               "growth_mib": "Resident growth, MiB", "step_us": "Step time",
               "build_ms": "Build time, ms", "plan_ms": "Planning time, ms"}

matplotlib.rcParams.update({
    "font.size": 10, "axes.titlesize": 11, "axes.spines.top": False, "axes.spines.right": False,
    "axes.grid": True, "grid.color": "#e8e8e8", "lines.linewidth": 2,
    "svg.fonttype": "none", "svg.hashsalt": "kiln"})


def duration(microseconds: float, _position: int) -> str:
    return f"{microseconds:g} µs" if microseconds < 1000 else f"{microseconds / 1000:g} ms"


def plot_loops(axes: Any, loops: Loops, quantity: str) -> None:
    for label, style in STYLES.items():
        points = [point for point in loops.get(label, []) if quantity in point]
        if points:
            axes.plot([point["iteration"] for point in points],
                      [point[quantity] for point in points], label=label, **style)
    axes.set_xlim(left=0)
    if quantity == "step_us":
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(numticks=10))
        axes.yaxis.set_major_formatter(FuncFormatter(duration))
        low, high = axes.get_ylim()
        axes.set_ylim(low / 3.2, high * 3.2)  # At least one decade, and so one labelled tick.
        axes.yaxis.set_minor_formatter(NullFormatter())
    elif quantity == "growth_mib" and axes.get_ylim()[1] < 1:
        axes.set_ylim(-0.05, 1)  # Single pages must not look like a leak.


def save(figure: Any, file: Path) -> None:
    """Adds one legend for all panels, above them."""
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_lines()}
    figure.tight_layout()
    figure.legend(lines.values(), lines.keys(), loc="lower center", bbox_to_anchor=(0.5, 1),
                  ncol=len(lines), frameon=False)
    figure.savefig(file, bbox_inches="tight", facecolor="white", metadata={"Date": None})


def draw_loops(patterns: dict[str, Loops], quantities: list[str], file: Path) -> None:
    """A column for each pattern, by its title, and a row for each quantity."""
    figure = Figure(figsize=(max(2.5 * len(patterns), 8), 2.5 * len(quantities)))
    grid = figure.subplots(len(quantities), len(patterns), squeeze=False, sharex="col")
    for column, (title, loops) in zip(grid.T, patterns.items()):
        for axes, quantity in zip(column, quantities):
            plot_loops(axes, loops, quantity)
        column[0].set_title(title)
        column[-1].set_xlabel("Iteration")
    for axes, quantity in zip(grid[:, 0], quantities):
        axes.set_ylabel(AXIS_LABELS[quantity])
    save(figure, file)


def by_form_and_size(cases: dict[str, dict[str, Any]],
                     prefix: str = "") -> dict[str, dict[int, dict[str, Any]]]:
    """The cases whose names are the prefix, and then FORM/SIZE."""
    forms: dict[str, dict[int, dict[str, Any]]] = {}
    for name, case in cases.items():
        if name.startswith(prefix):
            form, size = name.removeprefix(prefix).split("/")
            forms.setdefault(form, {})[int(size)] = case
    return forms


def draw_limits(cases: dict[str, dict[str, Any]], file: Path) -> None:
    """The cases named MODEL/PERCENT, with a line for each model."""
    if not cases:
        return
    figure = Figure(figsize=(6, 3))
    axes = figure.subplots()
    for model, shares in by_form_and_size(cases).items():
        axes.plot(list(shares), [case["time_ratio"] for case in shares.values()], "o-", label=model)
    axes.set(xlabel="Working memory allowed, % of what the step takes without a limit",
             ylabel="Step time, over that\nwithout a limit", xlim=(0, 100))
    save(figure, file)


def draw_unrolled(cases: dict[str, dict[str, Any]], model: str, unit: str, file: Path) -> None:
    """The cases named MODEL/FORM/SIZE, with a line for each form."""
    forms = by_form_and_size(cases, f"{model}/")
    if not forms:
        return
    figure = Figure(figsize=(12, 2.8))
    quantities = ["nodes", "build_ms", "plan_ms", "growth_mib"]
    for axes, quantity in zip(figure.subplots(1, len(quantities)), quantities):
        for form, sizes in forms.items():
            axes.plot(list(sizes), [case[quantity] for case in sizes.values()], "o-", label=form)
        axes.set(xlabel=unit, ylabel=AXIS_LABELS[quantity], ylim=(0, None))
    save(figure, file)


def draw_all(loops: dict[str, Loops], titles: dict[str, str], scripts: dict[str, str],
             unrolled: dict[str, dict[str, Any]], folder: Path) -> None:
    """`scripts` names the lesson's script of each pattern that has one. A script does other work
    than the pattern's C++ loop, so it is drawn apart, in blowup.svg."""
    lessons: dict[str, Loops] = {}
    for name in loops.keys() & titles.keys():
        own = {label: series for label, series in loops[name].items()
               if name not in scripts or label.startswith("Kiln,")}
        if own:
            draw_loops({titles[name]: own}, ["nodes", "graph_bytes", "growth_mib", "step_us"],
                       folder / f"{name}.svg")
    for name, script in scripts.items():
        if "kiln run, leaking" in loops.get(name, {}):
            lessons[script] = {label: series for label, series in loops[name].items()
                               if not label.startswith("Kiln,")}
    if lessons:
        draw_loops(lessons, ["growth_mib", "step_us"], folder / "blowup.svg")
    draw_unrolled(unrolled, "cost", "Branches", folder / "branches.svg")
    draw_unrolled(unrolled, "recurrent", "Time steps", folder / "recurrent.svg")
