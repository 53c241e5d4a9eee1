"""Writes and reads a workload's .npy files."""
from pathlib import Path

import numpy as np

from nets import Array


def save_arrays(arrays: dict[str, Array], folder: Path, prefix: str) -> dict[str, str]:
    files = {tensor: f"{prefix}_{i}.npy" for i, tensor in enumerate(arrays)}
    for tensor, file in files.items():
        np.save(folder / file, arrays[tensor])
    return files


def load_arrays(files: dict[str, str], folder: Path) -> list[Array]:
    return [np.load(folder / file) for file in files.values()]
