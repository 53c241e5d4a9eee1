"""Runs lessons 3 and 4, from the folder given, on a user's files and with bad arguments."""
import math
import struct
import subprocess
import sys
import tempfile
import unittest
import zipfile
import zlib
from pathlib import Path

EXAMPLES = Path(sys.argv.pop(1)).resolve()
RED, GREEN, BLUE = (200, 0, 0), (0, 200, 0), (0, 0, 200)

# Its class is the pixel's strongest channel.
MODEL = """
node { name: "rgb" op: "Placeholder" attr { key: "dtype" value { type: DT_UINT8 } }
       attr { key: "shape" value { shape {
         dim { size: 1 } dim { size: 3 } dim { size: 3 } dim { size: 3 } } } } }
node { name: "scores" op: "Cast" input: "rgb" attr { key: "SrcT" value { type: DT_UINT8 } }
       attr { key: "DstT" value { type: DT_FLOAT } } }
"""


def write_png(path, row, height, orientation=1):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    pixels = (b"\0" + b"".join(map(bytes, row))) * height
    exif = b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n"
                     + chunk(b"IHDR" + struct.pack(">IIBBBBB", len(row), height, 8, 2, 0, 0, 0))
                     + chunk(b"eXIf" + exif)
                     + chunk(b"IDAT" + zlib.compress(pixels)) + chunk(b"IEND"))


def unfiltered_rows(path):
    """The rows of a small PNG with a palette, each after its filter's byte, which must be 0."""
    data = path.read_bytes()
    return list(zlib.decompressobj().decompress(data[data.index(b"IDAT") + 4:]))


def npy(shape, ones=()):
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).encode() + b"\n"
    values = bytearray(4 * math.prod(shape))
    for index in ones:
        struct.pack_into("<f", values, 4 * index, 1)
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + values


def write_vgg19(path):
    """All zeros, except that the first feature is a pixel's first channel."""
    with zipfile.ZipFile(path, "w") as archive:
        inputs = 3
        for block, (depth, width) in enumerate([(2, 64), (2, 128), (4, 256), (4, 512), (1, 512)]):
            for number in range(depth):
                name = f"block{block + 1}_conv{number + 1}"
                centre_tap = [4 * inputs * width] if inputs == 3 else []
                archive.writestr(f"{name}/kernel.npy", npy((3, 3, inputs, width), centre_tap))
                archive.writestr(f"{name}/bias.npy", npy((width,)))
                inputs = width


class Lessons(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.photos = self.folder / "my photos"
        self.photos.mkdir()
        (self.folder / "model.pbtxt").write_text(MODEL)

    def lesson(self, name, *arguments, status=0):
        result = subprocess.run([EXAMPLES / name, "--out", "out", *arguments], cwd=self.folder,
                                text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.assertEqual(result.returncode, status, result.stdout)
        return result.stdout

    def segment(self, *arguments, status=0):
        return self.lesson("segment_a_folder", "--model", "model.pbtxt", "--input", "rgb",
                           "--logits", "scores", *arguments, status=status)

    def test_segments_with_the_users_model(self):
        write_png(self.photos / "flag.PNG", [BLUE] * 2 + [RED] * 4 + [GREEN] * 2, height=2)
        (self.photos / "._flag.PNG").write_text("a resource fork")
        (self.photos / "notes.txt").write_text("no image")
        self.segment("--images", "my photos")
        masks = self.folder / "out" / "masks"
        self.assertEqual(unfiltered_rows(masks / "flag.PNG.mask.png"),
                         [0, 2, 2, 0, 0, 0, 0, 1, 1] * 2)
        self.assertTrue((masks / "flag.PNG.overlay.png").is_file())

    def test_leaks_a_photo_in_each_of_the_iterations_asked_for(self):
        write_png(self.photos / "wide.png", [BLUE] * 1024, height=1024)
        self.assertRegex(self.segment("--images", "my photos", "--iterations", "3"),
                         r"9\.0 MiB +3 nodes +segment_a_folder\.cc:\d+")

    def test_turns_a_photo_upright_and_names_a_heic(self):
        write_png(self.photos / "flag.png", [BLUE, RED, GREEN], height=2, orientation=6)
        (self.photos / "IMG_1.HEIC").write_bytes(b"")
        self.assertIn("IMG_1.HEIC: convert HEIC", self.segment("--images", "my photos"))
        self.assertEqual(unfiltered_rows(self.folder / "out" / "masks" / "flag.png.mask.png"),
                         [0, 2, 2, 0, 0, 0, 0, 1, 1])

    def test_takes_weights_from_a_file(self):
        write_png(self.photos / "blue.png", [BLUE] * 5, height=7)
        write_vgg19(self.folder / "vgg.npz")
        output = self.lesson("style_features", "--weights", "vgg.npz", "--images", "my photos",
                             "--size", "16", "--steps", "1")
        self.assertNotIn("RANDOM", output)
        with zipfile.ZipFile(self.folder / "out" / "grams" / "blue.png.npz") as grams:
            gram = struct.unpack("<4096f", grams.read("conv1_1.npy")[-4 * 4096:])
        self.assertAlmostEqual(gram[0], (200 - 103.939) ** 2, delta=0.1)  # Keras's are for BGR.
        self.assertFalse(any(gram[1:]))

    def test_names_what_is_wrong_with_the_weights(self):
        for key, message in [("other", "bad.npz: has no block1_conv1/kernel"),
                             ("block1_conv1/kernel", "is [2], not [3, 3, 3, 64]")]:
            with zipfile.ZipFile(self.folder / "bad.npz", "w") as archive:
                archive.writestr(f"{key}.npy", npy((2,)))
            self.assertIn(message, self.lesson("style_features", "--weights", "bad.npz", status=1))

    def test_names_a_bad_argument(self):
        (self.folder / "broken").mkdir()
        (self.folder / "broken" / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n")
        for arguments, status, message in [
                (["--images", "nowhere"], 1, "nowhere: is not a folder"),
                (["--images", "my photos"], 1, "my photos: has no PNG or JPEG"),
                (["--images", "broken"], 1, "cut.png"),
                (["--model", "lost.pb"], 1, "lost.pb"),
                (["--logits", "scorez"], 1, "scorez"),
                (["--scale", "1x"], 2, "--scale takes a number"),
                (["--iterations", "0"], 2, "--iterations takes a number"),
                (["--scale"], 2, "--scale needs a value"),
                (["--colour", "red"], 2, "no option '--colour'")]:
            with self.subTest(arguments):
                self.assertIn(message, self.segment(*arguments, status=status))


if __name__ == "__main__":
    unittest.main()
