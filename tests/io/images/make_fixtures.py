"""Writes the files in tests/io/images/fixtures. It needs NumPy and Pillow."""
import os
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps


def write_photos():
    """One photo for each orientation, and what Pillow makes of it."""
    pixels = (np.arange(3 * 5 * 3).reshape(3, 5, 3) * 5).astype("u1")
    upright = {}
    for tag in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[tag % 2]
        exif[ExifTags.Base.Make] = "A camera"
        exif[ExifTags.Base.Orientation] = tag
        for name in [f"photo_{tag}.jpg"] + (["photo_6.png"] if tag == 6 else []):
            Image.fromarray(pixels).save(name, exif=exif, optimize=True)
            upright[name] = np.array(ImageOps.exif_transpose(Image.open(name)))
    np.savez_compressed("upright.npz", **upright)


def main():
    folder = Path(__file__).resolve().parent / "fixtures"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    write_photos()


if __name__ == "__main__":
    main()
