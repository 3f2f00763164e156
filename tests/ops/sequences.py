import numpy as np

from tools.oracle.arrays import FLOATS
from tools.oracle.cases import cases


def lstm_state(t, batch, features, cells, dtype=np.float32):
    shapes = [[batch, cells]] * 2 + [[features + cells, 4 * cells]] + [[cells]] * 3 + [[4 * cells]]
    return [t.array(shape, dtype, -1, 1) for shape in shapes]


@cases
def lstm(t):
    for dtype in [*[np.float32] * 5, np.float16]:
        batch, features, cells = t.shape(3, 1, 3)
        attrs = {"use_peephole": t.flag(), "cell_clip": t.choice([-1.0, 0.3])}
        state = lstm_state(t, batch, features, cells, dtype)
        x = t.array([3, batch, features], dtype)
        t.op("LSTMBlockCell", x[0], *state, forget_bias=0.5, **attrs)
        t.op("BlockLSTM", 3, x, *state, **attrs)
        t.op("BlockLSTMV2", 3, x, *state, **attrs)
    x, state = t.array([3, 2, 2]), lstm_state(t, 2, 2, 2)
    for steps in [0, 2]:
        # Past the last step TensorFlow defines only cs and h.
        t.op("BlockLSTM", steps, x, *state, outputs=[1, 6])
    t.op("LSTMBlockCell", t.array([2, 3]), *state)
    t.op("LSTMBlockCell", t.array([1, 2]), *state)
    t.op("BlockLSTM", 1, x[0], *state)


@cases
def gru(t):
    for _ in range(4):
        batch, features, cells = t.shape(3, 1, 4)
        rows = features + cells
        shapes = [[batch, cells], [rows, 2 * cells], [rows, cells], [2 * cells], [cells]]
        rest = [t.array(shape) for shape in shapes]
        t.op("GRUBlockCell", t.array([batch, features]), *rest)
    t.op("GRUBlockCell", t.array([batch, features + 1]), *rest)


@cases
def ctc(t):
    for dtype in FLOATS * 5:
        steps, batch, classes = t.integer(2, 9), t.integer(1, 2), t.integer(3, 5)
        logits = t.array([steps, batch, classes], dtype)
        lengths = t.array([batch], np.int32, 2, steps)
        merges = {"merge_repeated": t.flag()}
        t.op("CTCGreedyDecoder", logits, lengths, blank_index=t.axis(classes), **merges)
        beam = {"beam_width": t.choice([2, 3, 5, 50]), "top_paths": t.integer(1, 2)}
        # TensorFlow adds the probabilities in float32 even for float64 logits.
        t.op("CTCBeamSearchDecoder", logits, lengths, rtol=1e-5, atol=1e-5, **merges, **beam)
    logits = t.array([2, 1, 3])
    t.op("CTCGreedyDecoder", logits, [0])
    t.op("CTCGreedyDecoder", logits, [3])
    t.op("CTCGreedyDecoder", logits, [1], blank_index=3)
    t.op("CTCGreedyDecoder", logits[0], [1])
    t.op("CTCBeamSearchDecoder", logits, [0], beam_width=2, top_paths=1)
    t.op("CTCBeamSearchDecoder", logits, [0], beam_width=2, top_paths=2)
    t.op("CTCBeamSearchDecoder", logits, [2], beam_width=1, top_paths=2)
