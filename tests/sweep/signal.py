"""tf.signal."""

import numpy as np
import tensorflow as tf

from tools.oracle.sweep import function, numbers

sg = tf.signal
WAVE = numbers(96)

OF_WAVE = {
    "frame": lambda x: sg.frame(x, 20, 7, pad_end=True),
    "overlap_and_add": lambda x: sg.overlap_and_add(tf.reshape(x, (-1, 8, 12)), 5),
    "stft": lambda x: sg.stft(x, 24, 8),
    "inverse_stft": lambda x: sg.inverse_stft(
        sg.stft(x, 32, 8), 32, 8, window_fn=sg.inverse_stft_window_fn(8)
    ),
    "mdct": lambda x: sg.mdct(x, 16),
    "inverse_mdct": lambda x: sg.inverse_mdct(tf.reshape(x, (-1, 12, 8))),
    "fftshift": sg.fftshift,
    "ifftshift": sg.ifftshift,
    "mfccs_from_log_mel_spectrograms": sg.mfccs_from_log_mel_spectrograms,
    "linear_to_mel_weight_matrix": lambda x: x @ sg.linear_to_mel_weight_matrix(10, 96),
}
for kind in [1, 2, 3, 4]:
    OF_WAVE[f"dct-{kind}"] = lambda x, kind=kind: sg.dct(x[:, :15], kind)
    OF_WAVE[f"idct-{kind}"] = lambda x, kind=kind: sg.idct(x[:, :15], kind)
for name in ["hann", "hamming", "kaiser", "kaiser_bessel_derived", "vorbis"]:
    window = getattr(sg, f"{name}_window")
    OF_WAVE[f"{name}_window"] = lambda x, window=window: window(tf.shape(x)[0] * 8)

ENTRIES = {name: function(compute, WAVE) for name, compute in OF_WAVE.items()}
for name in ["fft", "ifft", "rfft", "irfft"]:
    for suffix in ["", "2d", "3d"]:
        source = numbers(3, 4, 10, dtype=np.float32 if name == "rfft" else np.complex64)
        ENTRIES[name + suffix] = function(getattr(sg, name + suffix), source)
