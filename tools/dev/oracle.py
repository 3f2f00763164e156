"""Asks real TensorFlow for answers, and compares Rillet's with them."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tools.dev.build import build
from tools.dev.environment import BUILD, ROOT, python_environment

FIXTURES = ROOT / "tests/fixtures"

# Google's own build, which most users run. Other builds differ where C++ leaves a result open.
_WHEELS = ["tensorflow-cpu==2.22.1", "scikit-learn>=1.5,<2"]

# TensorFlow's plain kernels are the reference. Libraries start no threads, so that forks are safe.
VARIABLES = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "KERAS_BACKEND": "tensorflow",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
}


def run_python(*arguments: str | Path) -> None:
    python = python_environment("oracle", BUILD.ensure() / "bin/python", _WHEELS)
    subprocess.run([python, *arguments], check=True, cwd=ROOT, env={**os.environ, **VARIABLES})


def run_module(module: str, *arguments: str | Path) -> None:
    """Runs a module of tools/oracle in TensorFlow's environment."""
    run_python("-m", f"tools.oracle.{module}", *arguments)


def chosen(names: Sequence[str], known: Sequence[str]) -> Sequence[str]:
    """`names`, which must be known, or else all that are."""
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"Unknown: {', '.join(unknown)}. The choices are: {', '.join(known)}")
    return names or known


def _families(names: Sequence[str]) -> Sequence[str]:
    return chosen(names, sorted(path.stem for path in (ROOT / "tests/ops").glob("[!_]*.py")))


def update(families: Sequence[str], verbose: bool) -> None:
    """Rewrites the committed fixtures. "formats" names the files that loading is tested on."""
    if not families or "formats" in families:
        run_python("-m", "tests.formats.write_fixtures", FIXTURES / "formats")
    if list(families) == ["formats"]:
        return
    families = [family for family in families if family != "formats"]
    options = ["--verbose"] if verbose else []
    if not families:
        options.append(f"--registry={FIXTURES / 'registry.gz'}")
        run_python("tests/session/model_fixtures.py")
    run_module("write_fixtures", FIXTURES / "ops", *_families(families), *options)


def compare(families: Sequence[str], seed: int, rounds: int, verbose: bool) -> None:
    """Makes fresh cases, and runs them."""
    folder = ROOT / "build/oracle"
    shutil.rmtree(folder, ignore_errors=True)
    print(f"Cases from --seed {seed} --rounds {rounds}", flush=True)
    options = [f"--seed={seed}", f"--rounds={rounds}", *(["--verbose"] if verbose else [])]
    run_module("write_fixtures", folder, *_families(families), *options)
    runner = build("ops_test") / "bin/ops_test"
    if not families:
        BUILD.run(runner, "--unreached", folder)
    BUILD.run(runner, "--gtest_filter=Ops.*", folder)
