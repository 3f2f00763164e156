"""Fourier transforms, WAV files and speech features."""

import struct

import numpy as np
import tensorflow as tf

from tools.oracle.arrays import COMPLEX, FLOATS
from tools.oracle.cases import cases

SUFFIXES = {1: "", 2: "2D", 3: "3D"}


def tolerance(real, elements):
    """Rounding error is relative to a transform's typical output, which grows with its size."""
    return {"atol": 4 * np.finfo(real).eps * np.sqrt(elements) * np.log2(2 * elements) + 1e-12}


def transforms(t, batch, lengths, extra):
    real, complex_ = t.choice(list(zip(FLOATS, COMPLEX, strict=True)))
    suffix = SUFFIXES[len(lengths)]
    close = tolerance(real, np.prod(lengths))
    bins = [*lengths[:-1], lengths[-1] // 2 + 1]
    for name in ["FFT", "IFFT"]:
        t.op(name + suffix, t.array(batch + lengths, complex_), **close)
    samples = t.array(batch + [n + extra for n in lengths], real)
    t.op("RFFT" + suffix, samples, lengths, Tcomplex=complex_, **close)
    spectrum = t.array(batch + [n + extra for n in bins], complex_)
    t.op("IRFFT" + suffix, spectrum, lengths, Treal=real, **close)


@cases
def lengths(t):
    for length in [1, 2, 3, 4, 6, 7, 12, 17, 34, 44, 64, 101]:
        transforms(t, t.shape((0, 1), high=2), [length], t.integer(0, 1))


@cases
def several_axes(t):
    for lengths in [[3, 4], [17, 2], [1, 5], [2, 3, 4], [3, 1, 3]]:
        transforms(t, t.shape((0, 1), high=2), lengths, t.integer(0, 1))


@cases
def long_transforms(t):
    """A prime length that only n log n time can manage, on several threads."""

    def build(length):
        samples = tf.random.stateless_normal([3, length], [1, 2])
        bins = tf.signal.rfft(samples, [length])
        return bins[:, :: length // 9], tf.signal.irfft(bins, [length])[:, :: length // 9]

    for length in [512, 100_003]:
        t.graph(lambda: build(length), **tolerance(np.float32, length))


@cases
def transform_edges(t):
    t.op("FFT", t.array([0, 4], np.complex64))
    t.op("FFT", t.array([3, 0], np.complex64))
    t.op("FFT2D", t.array([4], np.complex64))
    t.op("RFFT", t.array([0, 8]), [8])
    t.op("RFFT", t.array([2, 0]), [0])
    t.op("RFFT", t.array([4]), [8])
    t.op("RFFT", t.array([4]), [-1])
    t.op("RFFT2D", t.array([4, 4]), [4])
    t.op("IRFFT", t.array([4], np.complex64), [8])


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body


def wav(samples, before=b"", between=b"", after=b""):
    channels = samples.shape[1]
    header = struct.pack("<HHIIHH", 1, channels, 8000, 16000 * channels, 2 * channels, 16)
    data = chunk(b"data", samples.astype("<i2").tobytes())
    return chunk(b"RIFF", b"WAVE" + before + chunk(b"fmt ", header) + between + data + after)


@cases
def wav_files(t):
    samples = t.array([6, 2], np.int16, -32768, 32767, special=True)
    for channels, count in [(-1, -1), (1, 4), (3, 9), (-1, 7), (1, -1)]:
        t.op("DecodeWav", wav(samples), desired_channels=channels, desired_samples=count)
    t.op("DecodeWav", wav(samples, before=chunk(b"JUNK", b"1234")))
    t.op("DecodeWav", wav(samples, between=chunk(b"LIST", b"INFO"), after=chunk(b"LIST", b"12")))
    t.op("DecodeWav", wav(samples[:0]))
    for damaged in [b"", b"RIFF1234WAVX", wav(samples)[:30], wav(samples)[:36], wav(samples)[:-3]]:
        t.op("DecodeWav", damaged)
    t.op("EncodeWav", t.array([9, 2], special=True), 44100)
    t.op("EncodeWav", t.array([0, 1]), 8000)
    t.op("EncodeWav", t.array([2, 1]), 0)
    t.op("EncodeWav", t.array([2]), 8000)


@cases
def wav_files_that_tensorflow_refuses(t):
    """Each must give what the same sound gives as a plain 16-bit file."""
    samples = t.array([6, 1], np.int32, -128, 127) * 256

    def encoded(encoding, bits, data, extension=b""):
        header = struct.pack("<HHIIHH", encoding, 1, 8000, 1000 * bits, bits // 8, bits)
        return chunk(b"RIFF", b"WAVE" + chunk(b"fmt ", header + extension) + chunk(b"data", data))

    words = (samples << 16).astype("<i4")
    extensible = struct.pack("<HHIH14x", 22, 24, 4, 1)
    for file in [
        encoded(1, 8, (samples // 256 + 128).astype(np.uint8).tobytes()),
        encoded(0xFFFE, 24, words.view(np.uint8)[:, 1:].tobytes(), extensible),
        encoded(1, 32, words.tobytes()),
        encoded(3, 32, (samples / 32768).astype("<f4").tobytes()),
        wav(samples, between=chunk(b"LIST", b"odd") + b"\0"),
        wav(samples)[:40] + b"\xff" * 4 + wav(samples)[44:],
    ]:
        t.op("DecodeWav", file, reference=lambda _: list(tf.audio.decode_wav(wav(samples))))


@cases
def spectrograms(t):
    for samples, window, stride in [(40, 8, 4), (50, 12, 5), (30, 2, 7), (5, 8, 1), (9, 9, 3)]:
        settings = {"window_size": window, "stride": stride, "magnitude_squared": t.flag()}
        t.op("AudioSpectrogram", t.array([samples, t.integer(1, 2)]), **settings)
    t.op("AudioSpectrogram", t.array([9, 1]), window_size=1, stride=1)
    t.op("AudioSpectrogram", t.array([9, 1]), window_size=4, stride=0)
    t.op("AudioSpectrogram", t.array([9]), window_size=4, stride=1)


@cases
def cepstra(t):
    for rate in [16000, 8000, 44100, 4000, 0]:
        t.op("Mfcc", t.array([2, 1, 65], low=0, high=9), rate)
    power = t.array([1, 3, 33], low=0, high=9)
    t.op("Mfcc", np.zeros([1, 1, 33], np.float32), 16000)
    t.op("Mfcc", power, 16000, lower_frequency_limit=0.0, upper_frequency_limit=7600.0)
    t.op("Mfcc", power, 16000, filterbank_channel_count=5, dct_coefficient_count=5)
    t.op("Mfcc", power, 16000, filterbank_channel_count=5, dct_coefficient_count=6)
    t.op("Mfcc", power, 16000, lower_frequency_limit=5000.0)
    t.op("Mfcc", power[0], 16000)
