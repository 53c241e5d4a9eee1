"""Runs the cases that write.py made on each instruction set, with 1, 2 and 7 threads."""
import argparse
import collections
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from difference import difference

INSTRUCTION_SETS = ["baseline", "avx2", "avx512"]
THREADS = [1, 2, 7]
SECONDS_FOR_A_RUN = 60


class Failure(Exception):
    pass


def call(kiln, words, instruction_set=""):
    environment = {**os.environ, "KILN_ISA": instruction_set, "KILN_VERIFY_PLANS": "1"}
    try:
        done = subprocess.run([kiln, *map(str, words)], capture_output=True, text=True,
                              errors="replace", timeout=SECONDS_FOR_A_RUN, env=environment)
    except subprocess.TimeoutExpired:
        raise Failure(f"no result in {SECONDS_FOR_A_RUN} s") from None
    if done.returncode != 0:
        raise Failure(f"exit {done.returncode}: {' '.join(done.stderr.split())[:300]}")
    return done.stdout


class Case:
    def __init__(self, folder):
        self.folder = folder
        self.fields = fields = json.loads((folder / "case.json").read_text())
        self.model = [folder / fields["model"]]
        for name, file in fields["feeds"].items():
            self.model += ["--feed", f"{name}={folder / file}"]
        self.wanted = [(flag, name, file)
                       for flag, key in [("--fetch", "fetches"), ("--wrt", "wrt")]
                       for name, file in fields.get(key, {}).items()]
        self.training = None
        if "train" in fields:
            self.training = ["--checkpoint", folder / fields["checkpoint"],
                             "--target", fields["train"]["targets"][0]]

    def requests(self, out):
        words = ["--gradient-of", self.fields["gradient_of"]] if "wrt" in self.fields else []
        for flag, name, file in self.wanted:
            words += [flag, f"{name}={out}/{file}"]
        return words

    def check(self, kiln, instruction_set, threads, steps):
        words = ["run", *self.model, "--threads", threads]
        with tempfile.TemporaryDirectory() as out:
            if self.training:
                call(kiln, [*words, *self.training, "--steps", self.fields["train"]["steps"],
                            "--save", f"{out}/trained"], instruction_set)
                words, steps = [*words, "--checkpoint", f"{out}/trained"], 1
            call(kiln, [*words, *self.requests(out), "--steps", steps], instruction_set)
            for flag, name, file in self.wanted:
                fault = difference(np.load(f"{out}/{file}"), np.load(self.folder / file),
                                   self.fields["tolerance"])
                if fault:
                    raise Failure(f"{flag} {name}: {fault}")

    def planned_programs(self, kiln):
        """The planner's program after each pass, without the graph's own names for its nodes."""
        with tempfile.TemporaryDirectory() as out:
            text = call(kiln, ["explain", *self.model, "--passes", "--threads", 2,
                               *(self.training or self.requests(out))])
        return re.sub(r"//.*", "", text[text.index("After prune"):])


def is_on_this_machine(kiln, case, instruction_set):
    try:
        case.check(kiln, instruction_set, 1, 1)
    except Failure as failure:
        return "not an instruction set of this machine" not in str(failure)
    return True


def count_failures(kiln, cases):
    sets = [each for each in INSTRUCTION_SETS if is_on_this_machine(kiln, cases[0], each)]
    failed = 0
    for number, case in enumerate(cases):
        faults = []
        # The best instruction set runs on every thread count, and each other on one.
        runs = [(each, THREADS[(number + i) % len(THREADS)]) for i, each in enumerate(sets[:-1])]
        for turn, (each, threads) in enumerate(runs + [(sets[-1], count) for count in THREADS]):
            try:
                # A second step finds the arena as the first one left it.
                case.check(kiln, each, threads, steps=1 + turn % 2)
            except Failure as failure:
                faults.append(f"{each}, {threads} threads: {failure}")
        if faults:
            failed += 1
            print(f"FAIL {case.folder} [{case.fields['about']}] in {len(faults)} runs; {faults[0]}",
                  flush=True)
    print(f"{len(cases)} cases on {', '.join(sets)}: {failed} failed")
    return failed


def print_fusions(kiln, cases):
    expected, found = collections.Counter(), collections.Counter()
    for case in cases:
        fusions = case.fields.get("fusions")
        if not fusions:
            continue
        try:
            programs = case.planned_programs(kiln)
        except Failure as failure:
            sys.exit(f"{case.folder}: {failure}")
        for fusion in fusions:
            expected[fusion] += 1
            if re.search(rf"\b({fusion})\b", programs):
                found[fusion] += 1
            else:
                print(f"no {fusion} in {case.folder} [{case.fields['about']}]")
    for fusion in sorted(expected):
        print(f"{fusion}: {found[fusion]} of {expected[fusion]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln", help="the kiln program")
    parser.add_argument("folders", nargs="+", type=Path, help="a case, or a folder of them")
    parser.add_argument("--fusions", action="store_true",
                        help="instead, count how often the planner fuses each pattern")
    options = parser.parse_args()
    cases = [Case(file.parent) for folder in options.folders
             for file in sorted(folder.rglob("case.json"))]
    if not cases:
        parser.error("those folders hold no case.json")
    if options.fusions:
        print_fusions(options.kiln, cases)
    elif count_failures(options.kiln, cases):
        sys.exit(1)


if __name__ == "__main__":
    main()
