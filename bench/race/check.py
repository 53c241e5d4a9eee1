"""Compares a runtime's results with TensorFlow's, so that no wrong answer is timed."""
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from case import Case, flags

SMALLEST_NORMAL = 1.2e-38  # Runtimes may flush what is below it to zero.


def compare(results: list[Any], case: Case, folder: Path) -> None:
    """Exits unless `results` match the case's expected tensors, in their order."""
    for got, (name, file) in zip(results, case.expected.items(), strict=True):
        want = np.load(folder / file)
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            sys.exit(f"{name} is {got.dtype} {got.shape}; expected {want.dtype} {want.shape}")
        close = got == want
        if want.dtype.kind == "f":
            want = want.astype(np.float64)
            allowed = case.tolerance * (np.abs(want) + np.sqrt(np.mean(want ** 2)))
            close = np.abs(got - want) <= allowed + SMALLEST_NORMAL
        wrong = want.size - np.count_nonzero(close)
        if wrong > case.mismatch_share * want.size:
            sys.exit(f"{name}: {wrong} of {want.size} values differ from TensorFlow's")


def check_kiln(kiln: str, case: Case, folder: Path, threads: int) -> None:
    def run(*words: str) -> None:
        command = [kiln, "run", *case.kiln_arguments(folder), "--threads", str(threads), *words]
        if subprocess.run(command, stdout=sys.stderr).returncode != 0:
            sys.exit("kiln run failed")

    with tempfile.TemporaryDirectory() as out:
        restore = []
        if case.targets:
            run(*flags("--target", case.targets), "--save", f"{out}/trained")
            restore = ["--checkpoint", f"{out}/trained"]
        fetches = [f"{name}={out}/{file}" for name, file in case.expected.items()]
        run(*restore, *flags("--fetch", fetches))
        compare([np.load(f"{out}/{file}") for file in case.expected.values()], case, folder)
