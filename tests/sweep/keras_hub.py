"""Two-layer members of keras-hub's families, without their tokenizers."""

import keras_hub
import numpy as np
import tensorflow as tf
from keras_hub import models

from tests.sweep._sequences import LENGTHS, VOCABULARY, WIDTH, mask, model, tokens

SIZES = {
    "vocabulary_size": VOCABULARY,
    "num_layers": 2,
    "hidden_dim": WIDTH,
    "intermediate_dim": 2 * WIDTH,
}
GROUPS = {"num_query_heads": 4, "num_key_value_heads": 2}
PADDING = mask(dtype=bool)


def bert():
    return models.BertBackbone(num_heads=4, max_sequence_length=64, **SIZES)


def gpt2():
    return models.GPT2Backbone(num_heads=4, max_sequence_length=64, **SIZES)


def llama():
    return models.LlamaBackbone(**GROUPS, **SIZES)


def gemma():
    return models.GemmaBackbone(head_dim=WIDTH // 4, **GROUPS, **SIZES)


def encode(m, ids, padding):
    return m({"token_ids": ids, "padding_mask": padding})


def encode_pair(m, ids, padding, segments):
    return m({"token_ids": ids, "padding_mask": padding, "segment_ids": segments})


def cache(heads):
    return lambda t, batch: t.array((batch, 2, 2, LENGTHS[batch], heads, 16), np.float32, -1, 1)


def step(m, ids, keys_and_values, positions):
    logits, _, updated = m.call_with_cache(ids[:, :1], keys_and_values, positions[0, 0])
    return logits, updated


def generator(task, backbone, sampler):
    def build():
        m = task(backbone(), preprocessor=None)
        m.compile(sampler=sampler)
        # So that its state is among the model's variables.
        m.seed_generator = getattr(m.sampler, "seed_generator", None)
        return m

    def generate(m, ids, padding):
        inputs = {"token_ids": ids * tf.cast(padding, ids.dtype), "padding_mask": padding}
        return m.generate_step(inputs, stop_token_ids=[3])["token_ids"]

    def prompt(t, batch):
        return np.arange(LENGTHS[batch]) < t.rng.integers(2, 6, (batch, 1))

    return model(build, generate, tokens(), prompt)


PAIR = tokens(), PADDING, tokens(low=0, high=1)
POSITIONS = tokens(low=1, high=8)

ENTRIES = {
    "bert": model(bert, encode_pair, *PAIR),
    "bert_classifier": model(
        lambda: models.BertTextClassifier(bert(), 3, preprocessor=None), encode_pair, *PAIR
    ),
    "gpt2": model(gpt2, encode, tokens(), PADDING),
    "llama": model(llama, encode, tokens(), PADDING),
    "gemma": model(gemma, encode, tokens(), PADDING),
    "gpt2_step": model(
        lambda: models.GPT2CausalLM(gpt2(), preprocessor=None), step, tokens(), cache(4), POSITIONS
    ),
    "llama_step": model(
        lambda: models.LlamaCausalLM(llama(), preprocessor=None),
        step,
        tokens(),
        cache(2),
        POSITIONS,
    ),
    "gpt2_greedy": generator(models.GPT2CausalLM, gpt2, "greedy"),
    "gpt2_beam": generator(models.GPT2CausalLM, gpt2, keras_hub.samplers.BeamSampler(3)),
    # With one candidate, the draw has one outcome.
    "gpt2_top_k": generator(models.GPT2CausalLM, gpt2, keras_hub.samplers.TopKSampler(1, seed=1)),
    "llama_greedy": generator(models.LlamaCausalLM, llama, "greedy"),
    "gemma_greedy": generator(models.GemmaCausalLM, gemma, "greedy"),
}
