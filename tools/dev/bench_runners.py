"""The runtimes that `./dev bench` compares, each measured in a fresh process."""

from __future__ import annotations

import ast
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tools.dev.environment import ORACLE


@dataclass(frozen=True)
class Measurement:
    """Times are in seconds. Latency is the median of warm runs."""

    latency: float
    cold_start: float
    peak_bytes: float


@dataclass(frozen=True)
class Setting:
    """One way to run a runtime: a program that follows bench/models/model_bench.cc."""

    label: str
    command: list[str]
    # A serialized ConfigProto.
    config: bytes
    variables: Mapping[str, str] = field(default_factory=dict)


def _varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _config(intra_op: int, inter_op: int) -> bytes:
    return b"\x10" + _varint(intra_op) + b"\x28" + _varint(inter_op)


def runtimes(build: Path, threads: int) -> dict[str, list[Setting]]:
    """Each runtime, Rillet first, with the settings that are worth trying."""
    program = str(build / "bin/model_bench")
    ours = [program, f"library={build / 'lib/libtensorflow.so.2'}"]
    theirs = [program, f"library={ORACLE.ensure() / 'lib/libtensorflow.so.2'}"]
    return {
        "Rillet": [Setting("default", ours, _config(threads, 0))],
        "libtensorflow": [
            Setting(
                f"oneDNN {onednn}, inter-op {inter_op}",
                theirs,
                _config(threads, inter_op),
                {"TF_ENABLE_ONEDNN_OPTS": onednn, "OMP_NUM_THREADS": str(threads)},
            )
            for onednn in "01"
            # -1 runs ops on the calling thread.
            for inter_op in (-1, threads)
        ],
    }


def _read_npy(path: Path) -> tuple[tuple[int, ...], bytes]:
    """The shape and the elements of one of the oracle's float32 arrays."""
    header, elements = path.read_bytes()[10:].split(b"\n", 1)
    return ast.literal_eval(header.decode())["shape"], elements


def measure(setting: Setting, case: Path, threads: int, seconds: float) -> Measurement:
    """Times the first run of a case, on as many CPUs as threads. A wrong output is fatal."""
    spec = json.loads((case / "case.json").read_text())
    [(feed, input_file)] = spec["runs"][0]["feeds"].items()
    [(fetch, output_file)] = spec["runs"][0]["fetches"].items()
    shape, elements = _read_npy(case / input_file)
    files = {
        "input": elements,
        "expected": _read_npy(case / output_file)[1],
        "config": setting.config,
    }
    arguments = {
        "model": case / spec["model"],
        "feed": feed,
        "fetch": fetch,
        "shape": " ".join(map(str, shape)),
        "rtol": spec["rtol"],
        "atol": spec["atol"],
        "seconds": seconds,
    }
    cpus = sorted(os.sched_getaffinity(0))[:threads]
    with tempfile.TemporaryDirectory() as folder:
        for key, content in files.items():
            arguments[key] = Path(folder) / key
            arguments[key].write_bytes(content)
        result = subprocess.run(
            [*setting.command, *(f"{key}={value}" for key, value in arguments.items())],
            env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **setting.variables},
            preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            capture_output=True,
            text=True,
        )
    if result.returncode != 0:
        runner = " ".join(setting.command)
        sys.exit(f"{case.name} failed on {runner} ({setting.label}):\n{result.stderr}")
    return Measurement(**json.loads(result.stdout))
