"""Times Kiln beside TensorFlow, ONNX Runtime and PyTorch on the same work.

Run it with a Python that has those three; docs/performance.md says how to get one. Every timing
has a process of its own, and Kiln's result is checked against TensorFlow's before it is timed.
"""
import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from case import Case, flags

BUILD = Path(__file__).resolve().parent.parent.parent / "build"
INFERENCE = ["add", "chain", "mlp_b1", "mlp_b256", "lstm", "segment", "vgg19_style", "resnet50",
             "mobilenet_v2"]
PEERS = {name: ["tensorflow", "onnxruntime"] for name in INFERENCE}
PEERS |= {name: ["tensorflow", "pytorch"] for name in ["train_mlp", "train_cnn"]}
PEERS |= {name: ["tensorflow"] for name in ["unrolled_2", "unrolled_32"]}

Figures = dict[str, float]  # "us" for a step, and "mib" resident at the most.


def work(job: str, name: str, options: argparse.Namespace) -> None:
    """Runs in a child. A child inherits its parent's peak memory, so the parent imports little."""
    folder = options.models / name
    if job == "write":
        importlib.import_module("on_tensorflow").write(name, folder)
        return
    case = Case.load(folder)
    if job == "check":
        importlib.import_module("check").check_kiln(options.kiln, case, folder, options.threads)
        return
    step = importlib.import_module(f"on_{job}").load(name, folder, case, options.threads)
    step()
    step()
    times: list[float] = []
    end = time.perf_counter() + options.seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    print(json.dumps({"median_us": statistics.median(times) * 1e6}))


def run(command: list[str]) -> tuple[bytes, float]:
    """Returns what `command` prints, and its peak resident MiB."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            errors.seek(0)
            sys.exit(f"failed: {' '.join(command)}\n{errors.read().decode()[-2000:]}")
        output.seek(0)
        return output.read(), usage.ru_maxrss / 1024


def race(name: str, options: argparse.Namespace) -> dict[str, Figures]:
    """Each runtime's best figures over the rounds, in which the runtimes take turns."""
    folder = options.models / name
    common = ["--threads", str(options.threads), "--seconds", str(options.seconds)]
    worker = [sys.executable, __file__, name, *common, "--models", str(options.models),
              "--kiln", options.kiln, "--worker"]
    if not Case.exists(folder):
        folder.mkdir(parents=True, exist_ok=True)
        run([*worker, "write"])
    run([*worker, "check"])

    case = Case.load(folder)
    commands = {peer: [*worker, peer] for peer in PEERS[name]}
    commands["kiln"] = [options.kiln, "bench", *case.kiln_arguments(folder), "--json", *common,
                        *flags("--fetch", case.fetches), *flags("--target", case.targets)]
    rounds = [{who: run(command) for who, command in commands.items()}
              for _ in range(options.rounds)]
    return {who: {"us": min(json.loads(each[who][0])["median_us"] for each in rounds),
                  "mib": min(each[who][1] for each in rounds)} for who in commands}


def speedup(row: dict[str, Figures]) -> float:
    """The fastest peer's time over Kiln's."""
    return min(figures["us"] for who, figures in row.items() if who != "kiln") / row["kiln"]["us"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", metavar="WORKLOAD", nargs="*", default=list(PEERS),
                        help=" ".join(PEERS))
    parser.add_argument("--kiln", default=str(BUILD / "kiln"), help="the kiln program")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of each timing")
    parser.add_argument("--models", type=Path, default=BUILD / "race", help="where to keep them")
    parser.add_argument("--json", type=Path, help="also write the figures here, for report.py")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in set(options.workloads) - set(PEERS):
        parser.error(f"{name} is not one of: {' '.join(PEERS)}")
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    if not os.access(options.kiln, os.X_OK):
        parser.error(f"{options.kiln} is not a program; build it, or name it with --kiln")
    return options


def main() -> None:
    options = parse_arguments()
    if options.worker:
        work(options.worker, options.workloads[0], options)
        return
    rows = {}
    for name in options.workloads:
        rows[name] = row = race(name, options)
        cells = (f"{who} {each['us']:10.1f} us {each['mib']:5.0f} MiB" for who, each in row.items())
        print(f"{name:13}{'  '.join(cells)}  {speedup(row):.2f}x the fastest peer", flush=True)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
