"""Compares a runtime's results with TensorFlow's, so that no wrong answer is timed."""
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Optional

import numpy as np

from case import Case, flags

SMALLEST_NORMAL = 1.2e-38  # Runtimes may flush what is below it to zero.


def compare(results: list[Any], case: Case, folder: Path) -> None:
    """Exits unless `results` match the case's expected tensors, in their order."""
    for got, (name, file) in zip(results, case.expected.items(), strict=True):
        got, want = np.asarray(got), np.load(folder / file)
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
    def run(variables: Optional[Path], *words: str) -> None:
        model = case.kiln_arguments(folder, variables)
        command = [kiln, "run", *model, "--threads", str(threads), *words]
        if subprocess.run(command, stdout=sys.stderr).returncode != 0:
            sys.exit("kiln run failed")

    with tempfile.TemporaryDirectory() as out:
        trained = Path(out, "trained") if case.targets else None
        if trained:
            run(None, *flags("--target", case.targets), "--save", str(trained))
        files = {tensor: f"{out}/{i}.npy" for i, tensor in enumerate(case.expected)}
        run(trained, *flags("--fetch", [f"{tensor}={file}" for tensor, file in files.items()]))
        compare([np.load(file) for file in files.values()], case, folder)
