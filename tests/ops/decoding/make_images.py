"""Writes the files in tests/ops/decoding/images. It needs NumPy and Pillow."""
import os
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image


def picture(height, width, channels, seed=0):
    """Gradients with some noise, so that every way to decode a JPEG gives other pixels."""
    y, x, c = np.indices((height, width, channels))
    noise = np.random.RandomState(seed).randint(40, size=y.shape)
    return ((y * (3 + 4 * c) + x * (11 - 3 * c) + noise) % 256).astype("u1")


def write_jpegs():
    photo = Image.fromarray(picture(35, 41, 3))
    photo.save("colour.jpg", quality=60)
    photo.save("progressive.jpg", quality=40, progressive=True)
    photo.crop((0, 0, 12, 9)).convert("L").save("grey.jpg", optimize=True)
    photo.crop((0, 0, 12, 9)).convert("CMYK").save("cmyk.jpg", optimize=True)


def write_deep_png():
    """Pillow cannot write 16-bit colour."""

    def chunk(name, content):
        checksum = zlib.crc32(name + content)
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", checksum)

    pixels = np.random.RandomState(1).randint(65536, size=(3, 4, 3)).astype(">u2")
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    Path("deep.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 4, 3, 16, 2, 0, 0, 0))
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def write_pngs_and_bmps():
    rgba = Image.fromarray(picture(3, 5, 4))
    for name, mode in [("rgba", "RGBA"), ("rgb", "RGB"), ("grey", "L")]:
        rgba.convert(mode).save(f"{name}.png")
        rgba.convert(mode).save(f"{name}.bmp")
    rgba.convert("LA").save("grey_alpha.png")
    rgba.convert("1").save("one_bit.png")
    indexed = rgba.convert("RGB").quantize(7)
    indexed.save("palette.png")
    indexed.save("palette_alpha.png", transparency=2)


def write_gifs():
    """The later frames change only a part, so they are stored small and partly transparent."""
    first = Image.fromarray(picture(17, 18, 3)).quantize(8)
    first.save("interlaced.gif", interlace=True)
    frames = [first, first.copy(), first.copy()]
    frames[1].paste(3, (2, 4, 9, 7))
    frames[2].paste(5, (8, 1, 12, 15))
    first.save("animated.gif", save_all=True, append_images=frames[1:], transparency=1, disposal=1)


def main():
    folder = Path(__file__).resolve().parent / "images"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    write_jpegs()
    write_deep_png()
    write_pngs_and_bmps()
    write_gifs()


if __name__ == "__main__":
    main()
