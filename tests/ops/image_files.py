"""Decoding and encoding JPEG, PNG and BMP."""

import struct
import zlib

import numpy as np
import tensorflow as tf

from tools.oracle.cases import cases

PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# Where each of an interlaced file's passes starts, and its steps: top, left, down, across.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def pixels(t, *shape):
    return t.array(shape, np.uint8, 0, 255)


def jpeg(t, height=9, width=11, channels=3, **settings):
    return tf.io.encode_jpeg(pixels(t, height, width, channels), quality=60, **settings).numpy()


def cmyk_jpeg(t, adobe):
    """One flat block for each ink; each Huffman table has a single code."""

    def segment(marker, body):
        return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body

    one_code = bytes([1] + [0] * 15)
    inks = range(1, 5)
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xEE, b"Adobe\0\x64\0\0\0\0\0") if adobe else b"",
            segment(0xDB, bytes([0] + [12] * 64)),
            segment(0xC0, bytes([8, 0, 2, 0, 3, 4, *(b for i in inks for b in (i, 0x11, 0))])),
            segment(0xC4, b"\0" + one_code + b"\6" + b"\x10" + one_code + b"\0"),
            segment(0xDA, bytes([4, *(b for i in inks for b in (i, 0)), 0, 63, 0])),
            bytes(2 * t.integer(0, 63) for _ in inks),
            b"\xff\xd9",
        ]
    )


def png(t, color=2, depth=8, transparent=False, interlaced=False, size=(3, 5)):
    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    def line(row):
        bits = np.unpackbits(row.astype(">u2").reshape(-1, 1).view(np.uint8), axis=1)
        return b"\0" + np.packbits(bits[:, -depth:]).tobytes()

    top = min(2**depth, 4) if color == 3 else 2**depth
    image = t.array([3, 5, PNG_CHANNELS[color]], np.int32, 0, top - 1)
    passes = [image[y::down, x::across] for y, x, down, across in ADAM7] if interlaced else [image]
    clear = b"\x10\x80" if color == 3 else image[0, 0].astype(">u2").tobytes()
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            chunk(b"IHDR", struct.pack(">IIBBBBB", *size[::-1], depth, color, 0, 0, interlaced)),
            chunk(b"PLTE", pixels(t, top, 3).tobytes()) if color == 3 else b"",
            chunk(b"tRNS", clear) if transparent else b"",
            chunk(b"IDAT", zlib.compress(b"".join(line(r) for p in passes if p.size for r in p))),
            chunk(b"IEND", b""),
        ]
    )


def bmp(t, channels=3, height=2, width=3):
    rows = pixels(t, abs(height), (width * channels + 3) // 4 * 4).tobytes()
    info = struct.pack("<IiiHH6I", 40, width, height, 1, 8 * channels, 0, len(rows), 0, 0, 0, 0)
    return b"BM" + struct.pack("<III", 54 + len(rows), 0, 54) + info + rows


@cases
def jpeg_decoding(t):
    for settings in [{}, {"channels": 1}, {"progressive": True}, {"chroma_downsampling": False}]:
        file = jpeg(t, **settings)
        t.op("ExtractJpegShape", file, output_type=t.choice([np.int32, np.int64]))
        for channels in [0, 1, 3]:
            t.op("DecodeJpeg", file, channels=channels)
    file = jpeg(t, 19, 21)
    for ratio in [2, 4, 8, 3]:
        t.op("DecodeJpeg", file, ratio=ratio)
    t.op("DecodeJpeg", file, fancy_upscaling=False)
    for method in ["INTEGER_FAST", "INTEGER_ACCURATE", "FLOAT"]:
        t.op("DecodeJpeg", file, dct_method=method)
    for window in [
        [0, 0, 3, 4],
        [9, 17, 10, 4],
        [16, 3, 2, 13],
        [0, 0, 20, 1],
        [-1, 0, 2, 2],
        [1, 1],
    ]:
        t.op("DecodeAndCropJpeg", file, window)
    t.op("DecodeAndCropJpeg", file, [2, 3, 5, 6], ratio=2)
    for adobe in [False, True]:
        t.op("DecodeJpeg", cmyk_jpeg(t, adobe))
    t.op("ExtractJpegShape", cmyk_jpeg(t, True))


@cases
def damaged_jpeg(t):
    file = jpeg(t, 40, 8, 1)
    for size in [0, 3, 100, len(file) - 20]:
        t.op("DecodeJpeg", file[:size])
    t.op("DecodeJpeg", file[:-20], acceptable_fraction=0.5)
    t.op("DecodeJpeg", file[:-20], try_recover_truncated=True, shapes_only=True)
    t.op("DecodeJpeg", file + b"trailing bytes")
    t.op("DecodeJpeg", file, channels=4)
    t.op("DecodeJpeg", [file])
    t.op("ExtractJpegShape", file[:20])
    size_at = file.index(b"\xff\xc0") + 5
    t.op("DecodeJpeg", file[:size_at] + b"\xf0\0\xf0\0" + file[size_at + 4 :])


@cases
def png_decoding(t):
    for color, depths in {0: [1, 4, 8, 16], 2: [8, 16], 3: [2, 8], 4: [8, 16], 6: [8, 16]}.items():
        for depth in depths:
            for transparent in [False, True] if color < 4 else [False]:
                file = png(t, color, depth, transparent, t.flag())
                for channels in [0, 1, 3, 4]:
                    t.op(
                        "DecodePng", file, channels=channels, dtype=t.choice([np.uint8, np.uint16])
                    )
    file = png(t)
    for damaged in [file[:8], file[:40], file[:60], file[:50] + b"?" + file[51:]]:
        t.op("DecodePng", damaged)
    t.op("DecodePng", png(t, size=(900_000, 900_000)))
    t.op("DecodePng", file, channels=2)


@cases
def bmp_decoding(t):
    for stored in [1, 3, 4]:
        for channels in [0, 3, 4]:
            t.op("DecodeBmp", bmp(t, stored, t.choice([2, -2])), channels=channels)
    for damaged in [bmp(t)[:20], bmp(t)[:-9], bmp(t, 2), png(t)]:
        t.op("DecodeBmp", damaged)


@cases
def any_format(t):
    for file in [jpeg(t, 3, 4), png(t), png(t, depth=16), bmp(t), b"not an image"]:
        for dtype in [np.uint8, np.uint16, np.float32]:
            t.op("DecodeImage", file, dtype=dtype, expand_animations=t.flag())
        t.op("DecodeJpeg", file)
        t.op("DecodePng", file)
    t.op("DecodeAndCropJpeg", png(t), [0, 0, 1, 1])


@cases
def encoding(t):
    for settings in [
        {},
        {"quality": 20, "progressive": True},
        {"optimize_size": True, "chroma_downsampling": False},
        {"density_unit": "cm", "x_density": 7, "y_density": 9, "xmp_metadata": "<x/>"},
        {"format": "grayscale"},
        {"quality": 101},
    ]:
        for channels in [1, 3]:
            t.op("EncodeJpeg", pixels(t, 5, 9, channels), **settings)
    t.op("EncodeJpeg", pixels(t, 2, 2, 2))
    t.op("EncodeJpeg", pixels(t, 2, 2))
    t.op("EncodeJpegVariableQuality", pixels(t, 4, 4, 3), 35)

    # The bytes depend on zlib's version, so only the pixels are compared.
    def round_trip(images):
        files = tf.io.encode_png(images, compression=t.integer(-1, 9))
        return [tf.io.decode_png(files[i], dtype=images.dtype) for i in range(2)]

    for channels in [1, 2, 3, 4]:
        for dtype in [np.uint8, np.uint16]:
            t.graph(round_trip, t.array([2, 2, 3, channels], dtype, 0, 65535))
    t.op("EncodePng", pixels(t, 2, 2, 5))
    t.op("EncodePng", pixels(t, 2, 2, 3), compression=10)
    for shape in [(0, 2, 2, 3), (2, 0, 2, 2, 3), (0, 0, 2, 3), (0, 2, 2, 5)]:
        t.op("EncodePng", np.zeros(shape, np.uint8))
