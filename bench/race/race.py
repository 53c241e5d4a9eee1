"""Times Kiln beside TensorFlow, XLA, XNNPACK, OpenVINO, ONNX Runtime and PyTorch on the same work.

Run it with a Python that has those; docs/performance.md says how to get one. Every timing has a
process of its own, and every runtime's result is checked before it is timed. A peer that cannot run
a model, or gets it wrong, is left out with the reason. case.py describes what --folder takes.
"""
import argparse
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from case import Case, flags
from workloads import ALL_PEERS, EXPORTED, GRAPH_READERS, PEERS

BUILD = Path(__file__).resolve().parent.parent.parent / "build"
# The file that a peer's convert() writes. Converting takes memory that should not count as its own.
CONVERTED = {"openvino": "fixed.pb", "xnnpack": "fixed.tflite", "pytorch": "variables.npz"}

Figures = dict[str, float]  # "us" for a step, and "mib" resident at the most.


class Failure(Exception):
    """A child failed. Holds what it said."""

    def reason(self) -> str:
        """The first line of a Python exception, or else the last line of all."""
        exceptions = re.findall(r"^[\w.]+Error: .*", str(self), re.MULTILINE)
        return str((exceptions or str(self).splitlines())[-1][:300])


def time_peer(peer: str, name: str, case: Case, options: argparse.Namespace) -> None:
    module = importlib.import_module(f"on_{peer}")
    step = module.load(name, options.models / name, case, options.threads)
    step()
    step()
    times: list[float] = []
    end = time.perf_counter() + options.seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    print(json.dumps({"median_us": statistics.median(times) * 1e6}), flush=True)
    os._exit(0)  # How a peer's threads shut down is no part of the race.


def work(job: str, name: str, options: argparse.Namespace) -> None:
    """Runs in a child. A child inherits its parent's peak memory, so the parent imports little."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    folder = options.models / name
    if job == "write":
        writer = "keras_nets" if name in EXPORTED else "on_tensorflow"
        importlib.import_module(writer).write(name, folder)
        return
    case = Case.load(folder)
    if job == "check":
        importlib.import_module("check").check_kiln(options.kiln, case, folder, options.threads)
    elif job.startswith("convert_"):
        importlib.import_module(f"on_{job.removeprefix('convert_')}").convert(folder, case)
    else:
        time_peer(job, name, case, options)


def run(command: list[str]) -> tuple[bytes, float]:
    """Returns what `command` prints, and its peak resident MiB."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        code = os.waitstatus_to_exitcode(status)
        if code != 0:
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip()
            raise Failure(said if code > 0 and said else f"{said}\nit ended with status {code}")
        output.seek(0)
        return output.read(), usage.ru_maxrss / 1024


class Race:
    """One workload."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.options, self.folder = name, options, options.models / name
        self.peers = [peer for peer in PEERS.get(name, GRAPH_READERS) if peer in options.peers]
        self.timing = ["--threads", str(options.threads), "--seconds", str(options.seconds)]

    def worker(self, job: str) -> list[str]:
        return [sys.executable, __file__, self.name, *self.timing, "--kiln", self.options.kiln,
                "--models", str(self.options.models), "--worker", job]

    def leave_out(self, peer: str, failure: Failure) -> None:
        print(f"{self.name}: without {peer}: {failure.reason()}", file=sys.stderr, flush=True)
        self.peers.remove(peer)

    def write_models(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.name in self.options.user_cases:
            # The user's files may have changed since they were last converted.
            for file in CONVERTED.values():
                (self.folder / file).unlink(missing_ok=True)
            self.options.user_cases[self.name].save(self.folder)
        elif not Case.exists(self.folder):
            run(self.worker("write"))
        for peer in list(self.peers):
            if peer in CONVERTED and not (self.folder / CONVERTED[peer]).exists():
                try:
                    run(self.worker(f"convert_{peer}"))
                except Failure as failure:
                    self.leave_out(peer, failure)

    def figures(self) -> dict[str, Figures]:
        """Each runtime's best figures over the rounds, in which the runtimes take turns."""
        run(self.worker("check"))
        case = Case.load(self.folder)
        kiln = [self.options.kiln, "bench", *case.kiln_arguments(self.folder), "--json",
                *self.timing, *flags("--fetch", case.fetches), *flags("--target", case.targets)]
        rounds: dict[str, list[tuple[bytes, float]]] = {who: [] for who in [*self.peers, "kiln"]}
        for _ in range(self.options.rounds):
            for peer in list(self.peers):
                try:
                    rounds[peer].append(run(self.worker(peer)))
                except Failure as failure:
                    self.leave_out(peer, failure)
            rounds["kiln"].append(run(kiln))
        return {who: {"us": min(json.loads(output)["median_us"] for output, _ in rounds[who]),
                      "mib": min(mib for _, mib in rounds[who])} for who in [*self.peers, "kiln"]}


def fastest_peer(row: dict[str, Figures]) -> str:
    return min((who for who in row if who != "kiln"), key=lambda who: row[who]["us"])


def speedup(row: dict[str, Figures]) -> float:
    """The fastest peer's time over Kiln's."""
    return row[fastest_peer(row)]["us"] / row["kiln"]["us"]


def read_folders(parser: argparse.ArgumentParser, options: argparse.Namespace) -> dict[str, Case]:
    cases = {}
    for folder in options.folder:
        name = folder.resolve().name
        if name in PEERS or name in cases:
            parser.error(f"{folder}: another workload is called {name}")
        if folder.resolve() == (options.models / name).resolve():
            parser.error(f"{folder} is where the race keeps its own files; choose other --models")
        try:
            cases[name] = Case.from_user_folder(folder)
        except KeyError as key:
            parser.error(f"{folder}: its case.json has no {key}")
        except (OSError, ValueError, TypeError, AttributeError) as error:
            parser.error(f"{folder}: {error}")
    return cases


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", metavar="WORKLOAD", nargs="*",
                        help=f"{' '.join(PEERS)}; all of them, if neither this nor a folder is "
                             "given")
    parser.add_argument("--folder", type=Path, action="append", default=[],
                        help="a workload of your own; may be repeated")
    parser.add_argument("--peers", type=lambda text: text.split(","), default=ALL_PEERS,
                        help=f"some of {','.join(ALL_PEERS)}")
    parser.add_argument("--kiln", default=str(BUILD / "kiln"), help="the kiln program")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="0 only writes the models")
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of each timing")
    parser.add_argument("--models", type=Path, default=BUILD / "race", help="where to keep them")
    parser.add_argument("--json", type=Path, help="also write the figures here, for report.py")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return options
    for name in set(options.workloads) - set(PEERS):
        parser.error(f"{name} is not one of: {' '.join(PEERS)}")
    for peer in set(options.peers) - set(ALL_PEERS):
        parser.error(f"{peer} is not one of: {' '.join(ALL_PEERS)}")
    if options.rounds < 0 or options.threads < 1:
        parser.error("--rounds must be at least 0, and --threads at least 1")
    if options.rounds and not os.access(options.kiln, os.X_OK):
        parser.error(f"{options.kiln} is not a program; build it, or name it with --kiln")
    options.user_cases = read_folders(parser, options)
    options.workloads = [*options.workloads, *options.user_cases] or list(PEERS)
    return options


def main() -> None:
    options = parse_arguments()
    if options.worker:
        work(options.worker, options.workloads[0], options)
        return
    rows, failed = {}, []
    for name in options.workloads:
        race = Race(name, options)
        try:
            race.write_models()
            if options.rounds == 0:
                continue
            rows[name] = row = race.figures()
        except Failure as failure:
            print(f"{name} is not timed:\n{str(failure)[-2000:]}", file=sys.stderr, flush=True)
            failed.append(name)
            continue
        verdict = f"{speedup(row):5.2f}x {fastest_peer(row)}" if race.peers else "no peer"
        cells = (f"{who} {each['us']:.1f} us {each['mib']:.0f} MiB" for who, each in row.items())
        print(f"{name:17} {verdict:19}{'  '.join(cells)}", flush=True)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))
    if failed:
        sys.exit(f"failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
