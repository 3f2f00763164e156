"""The environment of the model libraries: Keras 2, keras-hub and Hugging Face's transformers."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from tools.dev.environment import BUILD, ROOT, python_environment
from tools.dev.oracle import VARIABLES

# transformers 5 has no TensorFlow classes, and keras-hub 0.32 cannot be imported with Keras 3.16.
_REQUIREMENTS = [
    "tensorflow==2.21.*",
    "tf-keras==2.21.*",
    "transformers==4.57.*",
    "keras==3.15.*",
    "keras-hub==0.32.*",
]


def python() -> Path:
    return python_environment("hub", BUILD.ensure() / "bin/python", _REQUIREMENTS)


def run_module(module: str, *arguments: str | Path) -> None:
    """Runs a module of tools/oracle."""
    variables = {**os.environ, **VARIABLES, "TF_USE_LEGACY_KERAS": "1"}
    command = [python(), "-m", f"tools.oracle.{module}", *arguments]
    subprocess.run(command, check=True, cwd=ROOT, env=variables)
