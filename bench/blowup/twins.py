"""The lessons' Python twins as cases of the suite, measured by `python -m kiln`'s JSON report."""
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parents[2] / "examples" / "python"
MIB = 2**20
STRETCHES = 40


@dataclass(frozen=True)
class Twin:
    """A lesson's script. A report counts session runs, so this knows how many make an iteration."""
    script: Path
    share: float  # Of the suite's iterations: a leak that builds more must be shorter.
    runs_before_leak: int = 0  # Before the leaking loop.
    runs_before_fix: int = 0  # Before the fixed loop, which has one run in each iteration.
    runs_per_leak: int = 1  # In each iteration of the leaking loop.

    def length(self, iterations: int) -> int:
        """Its iterations when the suite's loops have that many; enough for a line."""
        return max(round(self.share * iterations), 4)

    def iterations_in(self, runs: int, form: str) -> int:
        if form == "leaking":
            return (runs - self.runs_before_leak) // self.runs_per_leak
        return runs - self.runs_before_fix


# By the pattern that each teaches, in the order of the lessons.
TWINS = {
    "add": Twin(FOLDER / "expression_in_a_loop.py", 1, runs_before_leak=1, runs_before_fix=1),
    "reimport": Twin(FOLDER / "load_a_model_once.py", 0.05, runs_before_leak=7, runs_before_fix=8,
                     runs_per_leak=2),
    "postprocess": Twin(FOLDER / "segment_a_folder.py", 0.25),
    "gram": Twin(FOLDER / "style_features.py", 0.25, runs_per_leak=2),
    "unrolled_cost": Twin(FOLDER / "cost_over_labels.py", 0.02, runs_before_leak=1,
                          runs_before_fix=1),
}


def series_of(report: dict[str, Any], twin: Twin, form: str,
              mebibytes: float) -> list[dict[str, float]]:
    """A point for each stretch of the loop, until it has grown by `mebibytes`."""
    # A sample is taken as its run starts. Each count of finished iterations keeps its first.
    by_iteration = {twin.iterations_in(sample["run"] - 1, form): sample
                    for sample in reversed(report["samples"])}
    # Growth counts from after the first iteration, which pages in code and makes the first plan.
    iterations = sorted(iteration for iteration in by_iteration if iteration >= 1)
    if len(iterations) < 2:
        return []
    ends = sorted({iterations[(len(iterations) - 1) * i // STRETCHES]
                   for i in range(STRETCHES + 1)})
    start_bytes = by_iteration[ends[0]]["resident_bytes"]
    points = []
    for begin, end in zip(ends, ends[1:]):
        sample = by_iteration[end]
        seconds = sample["seconds"] - by_iteration[begin]["seconds"]
        points.append({"iteration": end, "nodes": sample["nodes"], "graph_bytes": sample["bytes"],
                       "step_us": seconds / (end - begin) * 1e6,
                       "resident_mib": sample["resident_bytes"] / MIB,
                       "growth_mib": (sample["resident_bytes"] - start_bytes) / MIB})
        if points[-1]["growth_mib"] > mebibytes:
            break
    return points
