"""Every Keras layer. An entry's name is its class, then a dash and its variant if it has one."""

import numpy as np
from keras import layers as L

from tools.oracle.sweep import function, integers, layer, numbers, picks

VECTOR, SEQUENCE, IMAGE = numbers(6), numbers(7, 4), numbers(8, 10, 3, low=0, high=255)
SPATIAL = {1: numbers(9, 4), 2: numbers(7, 8, 4), 3: numbers(5, 6, 4, 4)}
WORDS = ["the", "cat", "sat", "né", ""]
TEXT = picks(["The cat, the hat!", "a DOG sat", "", "né  à Paris", "the the cat sat on"], 1)
ENTRIES = {}


def add(name, source, *args, **options):
    """One layer on one input, or on a list of them."""
    kind = getattr(L, name.split("-")[0])
    if isinstance(source, list):
        ENTRIES[name] = layer(lambda *xs: kind(*args, **options)(list(xs)), *source)
    else:
        ENTRIES[name] = layer(lambda x: kind(*args, **options)(x), source)


def custom(name, build, *sources):
    ENTRIES[name] = layer(build, *sources)


def tokens(t, batch):
    """Rows of different lengths, padded with zeros."""
    lengths = t.array((batch, 1), np.int32, 1, 7)
    return t.array((batch, 7), np.int32, 1, 9) * (np.arange(7) < lengths)


def masked(x):
    return L.Embedding(10, 4, mask_zero=True, embeddings_initializer="glorot_normal")(x)


def adapted(made, data):
    made.adapt(data)
    return made


# Core layers and activations.
for activation in """celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh
        leaky_relu linear log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink
        softmax softplus softsign sparse_plus sparse_sigmoid sparsemax squareplus tanh
        tanh_shrink""".split():
    add(f"Activation-{activation}", numbers(6, low=-7, high=7), activation)
for name in "ELU LeakyReLU PReLU Softmax Identity Flatten ActivityRegularization".split():
    add(name, SEQUENCE)
add("ReLU", SEQUENCE, max_value=0.7, negative_slope=0.1, threshold=0.2)
add("Dense", SEQUENCE, 5, "relu")
add("TernaryDense", SEQUENCE, 5)
add("EinsumDense", SEQUENCE, "abc,cde->abde", (7, 2, 3), bias_axes="de")
add("Embedding", integers(7), 6, 3)
add("ReversibleEmbedding", integers(7), 6, 3)
add("Lambda", VECTOR, lambda x: x**2 + 1)
custom("Masking", lambda x: L.GlobalAveragePooling1D()(L.Masking()(x)), picks([0.0, 1.5], 9, 2))
custom("TimeDistributed", lambda x: L.TimeDistributed(L.Conv1D(3, 2))(x), SPATIAL[2])

# Convolution, pooling and reshaping.
for rank, source in SPATIAL.items():
    add(f"Conv{rank}D", source, 5, 3, strides=2, padding="same", activation="relu")
    add(f"Conv{rank}D-dilated", source, 5, 2, dilation_rate=2)
    add(f"Conv{rank}D-grouped", source, 6, 2, groups=2)
    add(f"Conv{rank}DTranspose", source, 3, 3, strides=2, padding="same")
    for kind in ["Average", "Max"]:
        add(f"{kind}Pooling{rank}D", source, 3, 2, "same")
        add(f"Global{kind}Pooling{rank}D", source)
        add(f"Adaptive{kind}Pooling{rank}D", source, 3 if rank == 1 else (3,) * rank)
    add(f"Cropping{rank}D", source, 1)
    add(f"UpSampling{rank}D", source, 2)
    add(f"ZeroPadding{rank}D", source, 2)
    add(f"SpatialDropout{rank}D", source, 0.5)
    add(f"ConvLSTM{rank}D", numbers(3, *[4] * rank, 2), 3, 2, padding="same")
    if rank < 3:
        add(f"DepthwiseConv{rank}D", source, 3, depth_multiplier=2)
        add(f"SeparableConv{rank}D", source, 5, 3, strides=2, padding="same")
add("Conv1D-causal", SPATIAL[1], 5, 3, padding="causal", dilation_rate=2)
for interpolation in ["bilinear", "bicubic", "lanczos3"]:
    add(f"UpSampling2D-{interpolation}", SPATIAL[2], 2, interpolation=interpolation)
add("Permute", SPATIAL[2], (3, 1, 2))
add("RepeatVector", VECTOR, 3)
add("Reshape", SEQUENCE, (2, -1))

# Merging, normalisation and noise.
for name in "Add Average Concatenate Maximum Minimum Multiply Subtract".split():
    add(name, [SEQUENCE, SEQUENCE])
add("Dot", [SEQUENCE, SEQUENCE], 2, normalize=True)
for name in "BatchNormalization LayerNormalization RMSNormalization UnitNormalization".split():
    add(name, SPATIAL[2])
add("GroupNormalization", SPATIAL[2], 2)
custom("SpectralNormalization", lambda x: L.SpectralNormalization(L.Dense(3))(x), VECTOR)
for name in "AlphaDropout Dropout GaussianDropout GaussianNoise".split():
    add(name, VECTOR, 0.5)

# Attention.
add("Attention", [SEQUENCE, numbers(5, 4)], use_scale=True)
add("Attention-concat", [SEQUENCE, SEQUENCE], score_mode="concat")
add("AdditiveAttention", [SEQUENCE, numbers(5, 4)])
custom("Attention-masked", lambda x: L.Attention()([masked(x)] * 2, use_causal_mask=True), tokens)
custom(
    "MultiHeadAttention",
    lambda q, v: L.MultiHeadAttention(2, 3)(q, v, return_attention_scores=True),
    SEQUENCE,
    numbers(5, 6),
)
custom(
    "MultiHeadAttention-masked",
    lambda x: L.MultiHeadAttention(2, 3)(masked(x), masked(x), use_causal_mask=True),
    tokens,
)
custom("GroupQueryAttention", lambda x: L.GroupQueryAttention(3, 4, 2)(x, x), SEQUENCE)

# Recurrent layers.
for name in ["SimpleRNN", "GRU", "LSTM"]:
    kind, cell = getattr(L, name), getattr(L, f"{name}Cell")
    add(name, SEQUENCE, 5, return_sequences=True, return_state=True)
    add(f"{name}-backwards", SEQUENCE, 5, go_backwards=True)
    add(f"{name}-unrolled", SEQUENCE, 5, unroll=True)
    custom(f"{name}-masked", lambda x, k=kind: k(5, return_sequences=True)(masked(x)), tokens)
    custom(f"{name}Cell", lambda x, c=cell: L.RNN(c(5))(x), SEQUENCE)
    custom(f"Bidirectional-{name}", lambda x, k=kind: L.Bidirectional(k(3))(masked(x)), tokens)
add("GRU-reset_before", SEQUENCE, 5, reset_after=False)
custom("RNN", lambda x, h: L.RNN(L.GRUCell(6))(x, initial_state=h), SEQUENCE, VECTOR)
custom(
    "StackedRNNCells",
    lambda x: L.RNN(L.StackedRNNCells([L.LSTMCell(3), L.GRUCell(4)]))(x),
    SEQUENCE,
)

# Preprocessing of numbers, categories, text and sound.
add("Normalization", SEQUENCE, mean=[1, 2, 3, 4], variance=[4, 3, 2, 1])
add("Rescaling", IMAGE, 1 / 127.5, -1)
add("Discretization", VECTOR, [-0.5, 0, 0.5])
add("Discretization-one_hot", numbers(1), [-0.5, 0, 0.5], output_mode="one_hot")
for mode in ["one_hot", "multi_hot", "count"]:
    add(f"CategoryEncoding-{mode}", integers(4), 6, mode)
for mode in ["int", "one_hot", "multi_hot", "count"]:
    add(f"StringLookup-{mode}", picks(WORDS, 3), vocabulary=WORDS[:3], output_mode=mode)
    add(f"IntegerLookup-{mode}", integers(3, dtype=np.int64), vocabulary=[4, 2], output_mode=mode)
add("StringLookup-buckets", picks(WORDS, 3), vocabulary=WORDS[:2], num_oov_indices=3)
add("StringLookup-inverse", integers(3, dtype=np.int64), vocabulary=WORDS[:3], invert=True)
add("Hashing", picks(WORDS, 3), 11)
add("Hashing-salted", picks(WORDS, 3), 11, salt=[3, 5])
add("Hashing-integers", integers(3, high=999), 11)
add("HashedCrossing", [picks(WORDS, 1), integers(1)], 13)
for variant, options in {
    "int": {"output_sequence_length": 6},
    "characters": {"split": "character"},
    "multi_hot": {"output_mode": "multi_hot", "ngrams": 2},
    "count": {"output_mode": "count"},
    "tf_idf": {"output_mode": "tf_idf"},
}.items():
    corpus = ["the cat sat", "the dog, né à Paris"]
    custom(
        f"TextVectorization-{variant}",
        lambda x, o=options: adapted(L.TextVectorization(**o), corpus)(x),
        TEXT,
    )
add("MelSpectrogram", numbers(400), fft_length=64, sequence_stride=32, num_mel_bins=8)
add("STFTSpectrogram", numbers(200, 1), "magnitude", 32, 16, 32)

# Preprocessing of images. The random layers are exported as they behave outside training.
for interpolation in ["bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"]:
    add(f"Resizing-{interpolation}", IMAGE, 5, 13, interpolation)
add("Resizing-cropped", IMAGE, 6, 4, crop_to_aspect_ratio=True)
add("Resizing-padded", IMAGE, 6, 4, pad_to_aspect_ratio=True)
add("CenterCrop", IMAGE, 4, 5)
add("RandomCrop", IMAGE, 4, 5)
add("ContrastLimitedAdaptiveHistogramEqualization", IMAGE, tile_grid_size=(2, 2))
for name in """AugMix AutoContrast CutMix MixUp Mosaic RandAugment RandomColorJitter
        RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur RandomGrayscale
        RandomInvert RandomPerspective RandomShear Solarization""".split():
    add(name, IMAGE)
for name in "Brightness ColorDegeneration Contrast Hue Rotation Saturation Sharpness Zoom".split():
    add(f"Random{name}", IMAGE, 0.3)
add("RandomPosterization", IMAGE, 4)
add("RandomTranslation", IMAGE, 0.2, 0.2)
custom("Pipeline", lambda x: L.Pipeline([L.Rescaling(0.5), L.CenterCrop(4, 4)])(x), IMAGE)


def limit_boxes(images, boxes, labels):
    data = {"images": images, "bounding_boxes": {"boxes": boxes, "labels": labels}}
    return L.MaxNumBoundingBoxes(5, bounding_box_format="xyxy")(data)["bounding_boxes"]


# Keras cannot put these two in a functional model, so they are traced as functions.
ENTRIES["MaxNumBoundingBoxes"] = function(limit_boxes, IMAGE, numbers(3, 4), numbers(3))
ENTRIES["Equalization"] = function(lambda x: L.Equalization()(x), IMAGE)

# Base classes, and wrappers of other frameworks' code or of files.
NOT_SWEPT = "Layer Wrapper InputLayer FlaxLayer JaxLayer TorchModuleWrapper TFSMLayer".split()
covered = {getattr(L, name.split("-")[0]) for name in [*ENTRIES, *NOT_SWEPT]}
kinds = {kind for kind in vars(L).values() if isinstance(kind, type) and issubclass(kind, L.Layer)}
assert kinds <= covered, f"no entry for {sorted(kind.__name__ for kind in kinds - covered)}"
