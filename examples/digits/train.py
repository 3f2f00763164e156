"""Trains the example model, and writes it and a sample input beside this file."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent


def make_model() -> Any:
    return keras.Sequential(
        [
            keras.Input((8, 8)),
            layers.Rescaling(1 / 16),
            layers.Reshape((8, 8, 1)),
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.Flatten(),
            layers.Dense(10, activation="softmax"),
        ]
    )


def export(model: Any, folder: Path) -> None:
    def classify(image: Any) -> dict[str, Any]:
        probabilities = model(image)
        return {"digit": tf.argmax(probabilities, axis=1), "probabilities": probabilities}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", classify, [tf.TensorSpec((None, 8, 8), tf.float32, "image")])
    shutil.rmtree(folder, ignore_errors=True)
    archive.write_out(str(folder), verbose=False)


def main() -> None:
    keras.utils.set_random_seed(1)
    digits = load_digits()
    train, test, train_labels, test_labels = train_test_split(
        digits.images.astype(np.float32), digits.target, test_size=0.2, random_state=1
    )
    trained = make_model()
    trained.compile(
        keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", jit_compile=False
    )
    trained.fit(train, train_labels, epochs=20, verbose=0)
    right = int((np.argmax(trained(test), axis=1) == test_labels).sum())
    print(f"{right} of {len(test)} held-out digits are right; the sample is a {test_labels[0]}")

    # A copy, so that the optimiser's state is not saved.
    model = make_model()
    model.set_weights(trained.get_weights())
    export(model, HERE / "model")
    rows = ",\n  ".join(json.dumps(row) for row in test[0].astype(int).tolist())
    (HERE / "sample.json").write_text(f"[[{rows}]]\n")


if __name__ == "__main__":
    main()
