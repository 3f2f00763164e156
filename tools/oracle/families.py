"""Turns the files in tests/ops into fixtures."""

from __future__ import annotations

import importlib
import multiprocessing
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tools.oracle.cases import CaseFunction, Cases
from tools.oracle.fixture import write_compressed


def _write(
    family: str, folder: Path, seeds: range, verbose: bool, admit: Callable[[str], bool]
) -> None:
    module = importlib.import_module(f"tests.ops.{family}")
    records: list[bytes] = []
    for name, function in vars(module).items():
        if not isinstance(function, CaseFunction):
            continue
        answered, errors, dropped = 0, [], []
        for seed in seeds:
            # A generator for each function, so that editing one leaves the others' cases alone.
            rng = np.random.default_rng([seed, zlib.crc32(f"{family}.{name}".encode())])
            made = Cases(f"{name}@{seed}" if seed else name, rng, admit)
            function.declare(made)
            records += made.records
            answered += made.answered
            errors += made.errors
            dropped += made.dropped
        print(f"{family}.{name}: {answered} answers, {len(errors)} errors, {len(dropped)} dropped")
        if verbose or not answered + len(errors):
            for kind, lines in [("error", errors), ("dropped", dropped)]:
                print("".join(f"    {kind} {line[:200]}\n" for line in lines), end="")
        if not answered + len(errors):
            sys.exit(f"{family}.{name} has no case that TensorFlow can run")
    path = folder / f"{family}.gz"
    write_compressed(path, b"".join(records))
    print(f"{family}: {path.stat().st_size / 1000:.0f} kB", flush=True)


def write_family(family: str, folder: Path, seeds: range, verbose: bool) -> bool:
    """Returns whether it succeeded.

    The work is done in a fork, which shares the import of TensorFlow, keeps generated names
    independent of other families, and can be started again without a case that crashed it.
    """
    context = multiprocessing.get_context("fork")
    current = context.Array("c", 1024, lock=False)
    crashes: set[str] = set()

    def admit(label: str) -> bool:
        current.value = label.encode()
        return label not in crashes

    while True:
        child = context.Process(target=_write, args=(family, folder, seeds, verbose, admit))
        child.start()
        child.join()
        label = current.value.decode()
        if child.exitcode is None or child.exitcode >= 0 or label in crashes:
            return child.exitcode == 0
        print(f"{family}.{label} crashes TensorFlow; starting again without it", flush=True)
        crashes.add(label)
