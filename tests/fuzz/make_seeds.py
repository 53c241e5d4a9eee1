"""Writes the first inputs for a fuzzer of ops. op_fuzzer.h describes their form.

Usage: python3 tests/fuzz/make_seeds.py examples|images|text|wav FOLDER
"""
import gzip
import io
import itertools
import struct
import sys
import wave
import zlib
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent

# Each function below yields pairs: the choices, and the strings of the data.


def field(number, *parts):
    """A field of protobuf's wire format that has a length."""
    content = b"".join(parts)
    size = len(content)
    length = [size] if size < 128 else [size % 128 + 128, size // 128]
    return bytes([number << 3 | 2, *length]) + content


def examples():
    packed = {
        b"f": field(2, field(1, struct.pack("<2f", 1, 2))),
        b"i": field(3, field(1, b"\x05\x80\x01")),
        b"s": field(1, field(1, b"ab"), field(1)),
    }
    unpacked = {b"f": field(2, b"\x0dabcd" * 2), b"i": field(3, b"\x08\x01" * 2), b"s": b""}
    records = []
    for features in packed, unpacked:
        entries = [field(1, field(1, key), field(2, value)) for key, value in features.items()]
        steps = {key: field(1, value) * 2 for key, value in features.items()}
        lists = [field(1, field(1, key), field(2, value)) for key, value in steps.items()]
        records.append(field(1, *entries) + field(2, *lists))
    for op, scalar, key, spec in itertools.product(range(2), range(2), range(3), range(6)):
        yield [op, scalar, key, 0, spec, 0, spec % 4], records[: 2 - scalar]
    for version, key in itertools.product(range(4), range(3)):
        yield [2, version, key, (key + 1) % 3], records[:1]

    shape = field(2, field(2, b"\x08\x02"))
    for dtype, values in [
        (1, field(4, b"12345678")),
        (3, field(7, b"\x01")),
        (7, field(8, b"ab")),
        (7, field(4, b"\x01\x02abc")),
        (8, field(9, b"12345678")),
        (10, field(4, b"\x00\x02")),
        (19, field(13, b"\x05")),
    ]:
        yield [3, dtype], [bytes([8, dtype]) + shape + values]
    yield [4, 0], [zlib.compress(records[0])]
    yield [4, 1], [gzip.compress(records[0], mtime=0) * 2]
    for values in b'"floatList": {"value": [1.5]}', b'"bytesList": {"value": ["aGk="]}':
        yield [5], [b'{"features": {"feature": {"a": {%s}}}}' % values]


def images():
    own_op = {".jpg": 1, ".png": 3, ".gif": 4, ".bmp": 5}
    for path in sorted((TESTS / "ops/decoding/images").iterdir()):
        data = [path.read_bytes()]
        yield [0, 0, 2], data
        yield [own_op[path.suffix], 2], data
        if path.suffix == ".jpg":
            yield [2, 0, 0, 1, 2, 5, 6], data
            yield [6], data
            for recovery in 8, 16:
                yield [1, 0, recovery], [data[0][:-20]]


def text():
    words = ["Straße", "a b,c", "日本語😀"]
    utf8 = [word.encode() for word in words]
    for dtype in range(5):
        yield [0, 0, 0, 0, dtype, 0, dtype], [b'"a,""b""",1,2', b"x,NA,"]
    yield [0, 0, 0, 2], [b"a,b,c,d,e,f"]
    for padded in range(2):
        yield [1, 0, 0, padded, 9], [b"12345678", b"abcdefgh"]
    yield [2], [b"aGk", b"a2lsbg=="]
    yield [3], [b" -1.5e3", b"inf", b"0x1p3"]
    yield [3, 3], [b"-9223372036854775808"]
    encodings = "utf-8 utf-16-be utf-16-le utf-16 utf-32-be utf-32 latin-1 ascii shift-jis".split()
    for transcodes, (index, encoding) in itertools.product(range(2), enumerate(encodings)):
        yield [4, transcodes, index], [word.encode(encoding, "ignore") for word in words]
    yield [5, 1], [rb"(?i)\pL+|[a-c ,]{2,5}", *utf8]
    yield [5, 0, 1], [rb"(\w)(\w*)", rb"\2\1", *utf8]
    for version in range(2):
        yield [6, version], [b" ", *utf8]
    for op in 7, 8, 9:
        yield [op, 0, 8], utf8


def wav():
    for channels in 1, 2:
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((channels, 2, 8000, 0, "NONE", ""))
            writer.writeframes(bytes(range(0, 256, 8)))
        plain = file.getvalue()
        yield [0, 0, 1], [plain]
        yield [4, 30], [plain[:12] + b"JUNK\2\0\0\0.." + plain[12:] + b"LIST\2\0\0\0.."]


def main():
    makers = {maker.__name__: maker for maker in (examples, images, text, wav)}
    if len(sys.argv) != 3 or sys.argv[1] not in makers:
        sys.exit(__doc__)
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for number, (choices, strings) in enumerate(makers[sys.argv[1]]()):
        seed = bytes(choices).ljust(8, b"\0") + b"~~".join(strings)
        (folder / f"seed_{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
