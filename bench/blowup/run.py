"""Runs the blow-up suite, each case in a process of its own, and draws the charts.

The results are kept in OUT/results.json. A run replaces those that it measures and keeps the
others, so the suite can be run in pieces. docs/leaks.md explains the patterns.
"""
import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import charts
import twins

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = ROOT / "build"
PARTS = ["loops", "targets", "unrolled", "limit"]
# A process stops itself at its caps. If it passes them by these margins, this script stops it.
SPARE_SECONDS = 300
SPARE_MIB = 3072
OVER_BUDGET = 3  # The exit status of `python -m kiln`.


def output_of(command: list[object], options: argparse.Namespace,
              statuses: tuple[int, ...] = (0,)) -> str:
    def limit_memory() -> None:
        limit = int(options.mib + SPARE_MIB) << 20
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    words = [str(word) for word in command]
    package = {"PYTHONPATH": str(ROOT / "tools" / "python"), "KILN_LIBRARY": str(options.library)}
    try:
        done = subprocess.run(words, capture_output=True, text=True, preexec_fn=limit_memory,
                              env=os.environ | package,
                              timeout=options.seconds + SPARE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"cannot run {words[0]}: {error}")
    if done.returncode not in statuses:
        sys.exit(f"{' '.join(words)} ended with {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def run_cases(words: list[object], options: argparse.Namespace) -> list[dict[str, Any]]:
    """Google Benchmark's reports, less those of the stretches that a cap cut off."""
    report = json.loads(output_of([options.program, *words, "--benchmark_format=json"], options))
    return [case for case in report["benchmarks"] if not case.get("error_occurred")]


def run_twin(twin: twins.Twin, runtime: str, form: str,
             options: argparse.Namespace) -> charts.Series:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        output_of([options.tensorflow, "-m", "kiln", "watch" if runtime == "TensorFlow" else "run",
                   "--json", report, "--max-bytes", int(options.mib * twins.MIB),
                   HERE / "capped.py", options.seconds, twin.script,
                   "--iterations", twin.length(options.iterations),
                   *(["--fix"] if form != "leaking" else [])],
                  options, statuses=(0, OVER_BUDGET))
        return twins.series_of(json.loads(report.read_text()), twin, form, options.mib)


def run_loop(runtime: str, pattern: str, form: str, options: argparse.Namespace) -> charts.Series:
    words = [pattern, form, options.iterations, options.seconds, options.mib]
    if runtime == "Kiln":
        counters = ["iteration", "nodes", "graph_bytes", "session_bytes", "resident_mib",
                    "growth_mib"]
        return [{"step_us": case["real_time"], **{name: case[name] for name in counters}}
                for case in run_cases(words, options)]
    if pattern in twins.TWINS:
        return run_twin(twins.TWINS[pattern], runtime, form, options)
    points: charts.Series = json.loads(
        output_of([options.tensorflow, HERE / "on_tensorflow.py", *words], options))
    return points


def runtimes_for(pattern: str, options: argparse.Namespace) -> list[str]:
    """Those on which the command line asks to run `pattern`."""
    from_python = ["TensorFlow", "kiln run"] if pattern in twins.TWINS else ["TensorFlow"]
    if {"loops", pattern} & set(options.parts):
        return ["Kiln", *from_python] if options.tensorflow else ["Kiln"]
    return from_python if "lessons" in options.parts and pattern in twins.TWINS else []


def run_loops(pattern: str, forms: list[str], options: argparse.Namespace) -> charts.Loops:
    runs = [(runtime, form) for runtime in runtimes_for(pattern, options) for form in forms
            if runtime == "Kiln" or form != "scratch"]
    loops = {}
    for runtime, form in runs:
        label = f"{runtime}, {form}"
        loops[label] = series = run_loop(runtime, pattern, form, options)
        if not series:
            sys.exit(f"{pattern} reached a cap before its first measurement in {label}")
        print(f"{pattern:14}{label:22}{series[-1]['iteration']:8.0f} iterations"
              f"{series[-1]['nodes']:8.0f} nodes {series[-1]['growth_mib']:+7.1f} MiB"
              f"  step {series[0]['step_us']:8.1f} to {series[-1]['step_us']:8.1f} us", flush=True)
    return loops


def run_each_alone(prefix: str, options: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Runs the cases whose names start with `prefix`, and prints their figures."""
    listing = [options.program, "--benchmark_list_tests", f"--benchmark_filter=^{prefix}/"]
    cases = {}
    for full_name in output_of(listing, options).split():
        name = full_name.removeprefix(f"{prefix}/").rpartition("/iterations:")[0]
        cases[name] = case = run_cases([f"--benchmark_filter=^{full_name}$"], options)[0]
        if prefix == "target":
            figures = f"{case['figure']:8.2f}  limit {case['limit']:<5g} {case['label']}"
        elif prefix == "limit":
            figures = (f"{case['working_mib']:6.1f} of {case['free_mib']:.1f} MiB, in "
                       f"{case['time_ratio']:.2f}x of {case['free_ms']:.0f} ms")
        else:
            figures = (f"{case['nodes']:6.0f} nodes {case['growth_mib']:+7.1f} MiB  build "
                       f"{case['build_ms']:6.2f}, plan {case['plan_ms']:6.2f}, "
                       f"step {case['real_time']:7.2f} ms")
        print(f"{name:42}{figures}", flush=True)
    return cases


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", metavar="PART", nargs="*", default=PARTS,
                        help=f"{', '.join(PARTS)}, one pattern's name, lessons for only the "
                        "Python scripts of blowup.svg, or charts to only draw")
    parser.add_argument("--tensorflow", metavar="ENV", type=Path,
                        help="an environment, or a Python, with TensorFlow, to draw alongside")
    parser.add_argument("--iterations", type=int, default=2000,
                        help="the length of each loop; the slower Python scripts run a share")
    parser.add_argument("--seconds", type=float, default=20, help="a cap on each loop's time")
    parser.add_argument("--mib", type=float, default=1024, help="a cap on each loop's growth")
    parser.add_argument("--program", type=Path, default=BUILD / "bench" / "blowup")
    parser.add_argument("--library", type=Path, default=BUILD / "libkiln_c.so",
                        help="the C library, for `python -m kiln run`")
    parser.add_argument("--out", type=Path, default=BUILD / "blowup", help="the results' folder")
    options = parser.parse_args()
    if options.iterations < 2 or options.seconds <= 0 or options.mib <= 0:
        parser.error("--iterations must be at least 2, and the caps positive")
    if "lessons" in options.parts and not options.tensorflow:
        parser.error("lessons needs --tensorflow")
    if options.tensorflow and options.tensorflow.is_dir():
        options.tensorflow = options.tensorflow / "bin" / "python"
    return options


def main() -> int:
    options = parse_arguments()
    rows = [line.split("\t") for line in
            output_of([options.program, "patterns"], options).splitlines()]
    titles = {name: title for name, _, title in rows}
    known = [*PARTS, *titles, "lessons", "charts"]
    for part in set(options.parts) - set(known):
        sys.exit(f"{part} is not one of: {', '.join(known)}")

    options.out.mkdir(parents=True, exist_ok=True)
    file = options.out / "results.json"
    results: dict[str, Any] = {part: {} for part in PARTS}
    if file.exists():
        results |= json.loads(file.read_text())

    def record(part: str, measured: dict[str, Any]) -> None:
        results[part].update(measured)
        file.write_text(json.dumps(results, indent=1))

    for name, forms, _ in rows:
        if runtimes_for(name, options):
            earlier = results["loops"].get(name, {})
            record("loops", {name: earlier | run_loops(name, forms.split(), options)})
    for part in ("unrolled", "limit"):
        if part in options.parts:
            record(part, run_each_alone(part, options))
    targets = run_each_alone("target", options) if "targets" in options.parts else {}
    record("targets", targets)

    scripts = {name: twin.script.name for name, twin in twins.TWINS.items()}
    charts.draw_all(results["loops"], titles, scripts, results["unrolled"], options.out)
    charts.draw_limits(results["limit"], options.out / "limit.svg")
    print(f"The charts and results.json are in {options.out}")
    return int(any(case["label"] != "met" for case in targets.values()))


if __name__ == "__main__":
    sys.exit(main())
