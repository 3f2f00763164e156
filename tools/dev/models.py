"""The models that TensorFlow exports for the benchmark, kept in the user's cache."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tools.dev.build import build
from tools.dev.environment import BUILD, CACHE, ORACLE
from tools.dev.oracle import VARIABLES, chosen

# Raise the number whenever tools/oracle/write_models.py would write something else.
FOLDER = CACHE / "models-2"
HEADLINE = [
    "resnet50",
    "mobilenet_v2",
    "efficientnet_b0",
    "encoder",
    "lstm",
    "mlp",
    "chain",
    "loop",
]
OTHERS = [
    "densenet121",
    "inception_v3",
    "mobilenet_v3",
    "convnext_tiny",
    "unet",
    "odd_cnn",
    "segmenter",
    "bigru",
    "text_cnn",
]
ALL = [*HEADLINE, "any_size", *OTHERS]


def export(names: Sequence[str]) -> list[Path]:
    """The folder of each named model's case, exported if need be."""
    if absent := [name for name in chosen(names, ALL) if not (FOLDER / name).exists()]:
        # By the TensorFlow that matches the peers, which must all be able to read the models.
        ORACLE.run("python", "-m", "tools.oracle.write_models", FOLDER, *absent, extra=VARIABLES)
    return [FOLDER / name for name in names or ALL]


def compare(names: Sequence[str]) -> None:
    tests = ":".join(f"Models.{folder.name}" for folder in export(names))
    BUILD.run(build("models_test") / "bin/models_test", f"--gtest_filter={tests}", FOLDER)
