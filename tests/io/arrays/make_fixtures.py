"""Writes the files in tests/io/arrays/fixtures. It needs NumPy."""
import os
from pathlib import Path

import numpy as np


def write_arrays():
    names = np.array(["cat", "dog"])
    settings = {"rate": 0.1}
    np.savez_compressed("mixed.npz", names=names, weights=np.arange(3, dtype="f4"),
                        settings=settings, raw=names.astype("S"), spectrum=np.ones(2, "c8"),
                        rows=np.zeros(2, [("a", "i4"), ("b", "f4")]), steps=np.int64(7))
    np.savez_compressed("only_names.npz", names=names)
    np.save("pickled.npy", settings)


def main():
    folder = Path(__file__).resolve().parent / "fixtures"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    write_arrays()


if __name__ == "__main__":
    main()
