"""Two-layer members of the families that Hugging Face's transformers has for TensorFlow."""

import numpy as np
import tensorflow as tf
import transformers as hf

from tests.sweep._sequences import LENGTHS, OTHER_LENGTHS, VOCABULARY, WIDTH, mask, model, tokens
from tools.oracle.sweep import numbers

LAYERS = {
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 2 * WIDTH,
}
BERT = {"vocab_size": VOCABULARY, "max_position_embeddings": 64, **LAYERS}
SPECIAL = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TWO_STACKS = {
    "d_model": WIDTH,
    "decoder_start_token_id": 1,
    **{
        f"{side}_{name}": size
        for side in ["encoder", "decoder"]
        for name, size in [("layers", 2), ("attention_heads", 4), ("ffn_dim", 2 * WIDTH)]
    },
    **SPECIAL,
}
T5 = {"d_model": WIDTH, "d_kv": 16, "d_ff": 2 * WIDTH, "num_layers": 2, "num_heads": 4, **SPECIAL}


def family(kind, **options):
    def build():
        m = kind(kind.config_class(**options))
        m.build_in_name_scope()
        return m

    return build


gpt2 = family(hf.TFGPT2LMHeadModel, n_embd=WIDTH, n_layer=2, n_head=4, n_positions=64, **SPECIAL)
t5 = family(hf.TFT5ForConditionalGeneration, decoder_start_token_id=0, **T5)
bart = family(hf.TFBartForConditionalGeneration, max_position_embeddings=64, **TWO_STACKS)
whisper = family(
    hf.TFWhisperForConditionalGeneration,
    num_mel_bins=16,
    max_source_positions=30,
    max_target_positions=64,
    suppress_tokens=[5, 6],
    begin_suppress_tokens=[2],
    **TWO_STACKS,
)


def outputs(m, ids, padding):
    return m(input_ids=ids, attention_mask=padding).to_tuple()


def mean_of_tokens(m, ids, padding):
    weights = tf.cast(padding, tf.float32)[..., None]
    total = tf.reduce_sum(outputs(m, ids, padding)[0] * weights, 1)
    return tf.math.l2_normalize(total / tf.reduce_sum(weights, 1), 1)


def translate(m, ids, padding, targets):
    return m(input_ids=ids, attention_mask=padding, decoder_input_ids=targets).logits


def gpt2_step(m, ids, padding, past):
    layers = [tf.transpose(layer, [1, 0, 2, 3, 4]) for layer in tf.unstack(past, axis=1)]
    result = m(input_ids=ids[:, :1], attention_mask=padding, past_key_values=layers)
    return result.logits, result.past_key_values


def generate(**options):
    def call(m, ids, padding):
        return m.generate(input_ids=ids, attention_mask=padding, max_new_tokens=8, **options)

    return call


def transcribe(m, spectra):
    return m.generate(spectra, max_new_tokens=8)


def logits(m, x):
    return m(x).logits


def past(t, batch):
    return t.array((batch, 2, 2, 4, LENGTHS[batch] - 1, 16), np.float32, -1, 1)


def pictures(t, batch):
    return t.array((batch, 3, 32 + LENGTHS[batch], 32 + OTHER_LENGTHS[batch]), np.float32, -1, 1)


def sound(t, batch):
    return t.array((batch, 50 * LENGTHS[batch]), np.float32, -1, 1)


TEXT = tokens(), mask()
PROMPT = tokens(), mask(pad_left=True)
# `generate` needs to know the length of a decoder's prompt when it is traced.
SIX = dict.fromkeys(LENGTHS, 6)
FIXED_PROMPT = tokens(SIX), mask(SIX, pad_left=True)
# For most searches but the greedy one, it needs to know every size.
FIXED_TEXT = [lambda t, _, draw=draw: draw(t, 2) for draw in TEXT]
TWO_PROMPTS = [lambda t, _, draw=draw: draw(t, 2) for draw in FIXED_PROMPT]
TARGETS = tokens(OTHER_LENGTHS)
SPECTRA = numbers(16, 60)

ENTRIES = {
    "bert": model(family(hf.TFBertModel, **BERT), outputs, *TEXT),
    "bert_classifier": model(family(hf.TFBertForSequenceClassification, **BERT), outputs, *TEXT),
    "bert_mean": model(family(hf.TFBertModel, **BERT), mean_of_tokens, *TEXT),
    "distilbert_classifier": model(
        family(
            hf.TFDistilBertForSequenceClassification,
            vocab_size=VOCABULARY,
            dim=WIDTH,
            n_layers=2,
            n_heads=4,
            hidden_dim=2 * WIDTH,
        ),
        outputs,
        *TEXT,
    ),
    "roberta": model(family(hf.TFRobertaForSequenceClassification, **BERT), outputs, *TEXT),
    "mpnet": model(family(hf.TFMPNetModel, **BERT), outputs, *TEXT),
    "gpt2_last": model(gpt2, lambda *inputs: outputs(*inputs)[0][:, -1], *PROMPT),
    "gpt2_step": model(gpt2, gpt2_step, *PROMPT, past),
    "t5": model(t5, translate, *TEXT, TARGETS),
    "t5_gated": model(
        family(hf.TFT5EncoderModel, feed_forward_proj="gated-gelu", **T5), outputs, *TEXT
    ),
    "bart": model(bart, translate, *TEXT, TARGETS),
    "vit": model(
        family(hf.TFViTForImageClassification, image_size=32, patch_size=8, **LAYERS),
        logits,
        numbers(3, 32, 32),
    ),
    "whisper": model(
        whisper, lambda m, x, ids: m(x, decoder_input_ids=ids).logits, SPECTRA, TARGETS
    ),
    "wav2vec2": model(
        family(
            hf.TFWav2Vec2ForCTC,
            conv_dim=(32, 32, 32),
            conv_stride=(5, 2, 2),
            conv_kernel=(10, 3, 3),
            num_conv_pos_embeddings=16,
            num_conv_pos_embedding_groups=4,
            **LAYERS,
        ),
        logits,
        sound,
    ),
    "resnet": model(
        family(
            hf.TFResNetForImageClassification,
            embedding_size=32,
            hidden_sizes=[64, 128],
            depths=[2, 1],
        ),
        logits,
        pictures,
    ),
    "convnext": model(
        family(
            hf.TFConvNextForImageClassification, num_stages=2, hidden_sizes=[32, 64], depths=[1, 1]
        ),
        logits,
        pictures,
    ),
    "gpt2_greedy": model(gpt2, generate(), *FIXED_PROMPT),
    "gpt2_beam": model(gpt2, generate(num_beams=3, min_length=9), *TWO_PROMPTS),
    "gpt2_sample": model(
        gpt2,
        generate(do_sample=True, seed=[1, 2], temperature=0.7, top_k=20, top_p=0.9),
        *TWO_PROMPTS,
    ),
    "gpt2_penalty": model(gpt2, generate(repetition_penalty=1.3), *TWO_PROMPTS),
    "gpt2_contrastive": model(gpt2, generate(penalty_alpha=0.6, top_k=3), *TWO_PROMPTS),
    "t5_greedy": model(t5, generate(), *TEXT),
    "t5_beam": model(t5, generate(num_beams=2), *FIXED_TEXT),
    "bart_beam": model(bart, generate(num_beams=2), *FIXED_TEXT),
    "whisper_greedy": model(whisper, transcribe, lambda t, _: SPECTRA(t, 2)),
}
