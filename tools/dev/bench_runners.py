"""The runtimes that `./dev bench` compares, each measured in a fresh process."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tools.dev import bench_peers
from tools.dev.bench_case import Case
from tools.dev.environment import ORACLE, ROOT

OURS = "Rillet"
# By what `--peers` calls them.
PEERS = {"libtensorflow": "libtensorflow", "openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}


class CannotRun(Exception):
    pass


@dataclass(frozen=True)
class Job:
    build: Path
    case: Case
    threads: int
    callers: int


@dataclass(frozen=True)
class Measurement:
    """Times are in seconds. Latency is the median of warm runs."""

    setting: str
    latency: float
    cold_start: float
    peak_bytes: float


@dataclass(frozen=True)
class Launch:
    """How to start a program that follows bench/models/model_bench.cc."""

    label: str
    command: Sequence[object]
    # A serialized ConfigProto.
    config: bytes
    variables: Mapping[str, str] = field(default_factory=dict)


# One way to run a runtime.
Setting = Callable[[Job], Launch]


def _varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _config(intra_op: int, inter_op: int) -> bytes:
    return b"\x10" + _varint(intra_op) + b"\x28" + _varint(inter_op)


def _tensorflow(onednn: str, pooled: bool) -> Setting:
    def launch(job: Job) -> Launch:
        # -1 runs ops on the calling thread, which is best when there is one CPU.
        inter_op = job.threads if pooled and job.threads > 1 else -1
        return Launch(
            f"oneDNN {onednn}, inter-op {inter_op}",
            [
                job.build / "bin/model_bench",
                f"library={ORACLE.ensure() / 'lib/libtensorflow.so.2'}",
            ],
            _config(job.threads, inter_op),
            {"TF_ENABLE_ONEDNN_OPTS": onednn, "OMP_NUM_THREADS": str(job.threads)},
        )

    return launch


def _rillet(job: Job) -> Launch:
    command = [job.build / "bin/model_bench", f"library={job.build / 'lib/libtensorflow.so.2'}"]
    return Launch("default", command, _config(job.threads, 0))


def _hosted(job: Job, label: str, *arguments: str) -> Launch:
    command = [bench_peers.python(), ROOT / "bench/models/peer_bench.py", *arguments]
    return Launch(label, [*command, f"threads={job.threads}"], b"", bench_peers.VARIABLES)


def _openvino(stream_each: bool) -> Setting:
    def launch(job: Job) -> Launch:
        streams = min(job.callers, job.threads) if stream_each else 1
        return _hosted(job, f"streams {streams}", "peer=openvino", f"streams={streams}")

    return launch


def _onnxruntime(pool_share: bool) -> Setting:
    def launch(job: Job) -> Launch:
        pool = max(1, job.threads // job.callers) if pool_share else job.threads
        model = bench_peers.onnx_model(job.case)
        return _hosted(job, f"intra-op {pool}", "peer=onnxruntime", f"onnx={model}", f"pool={pool}")

    return launch


def settings(runtime: str, callers: int) -> list[Setting]:
    """Those that are worth trying. Several callers may do better with a share of the CPUs each."""
    shares = [False, True] if callers > 1 else [False]
    choices: dict[str, list[Setting]] = {
        OURS: [_rillet],
        "libtensorflow": [_tensorflow(on, pooled) for on in "01" for pooled in (False, True)],
        "OpenVINO": [_openvino(share) for share in shares],
        "ONNX Runtime": [_onnxruntime(share) for share in shares],
    }
    return choices[runtime]


def _arguments(job: Job, config: bytes, folder: Path) -> dict[str, object]:
    """Also writes the files that they name."""
    case = job.case
    (folder / "config").write_bytes(config)
    arguments: dict[str, object] = {
        "model": case.model,
        "config": folder / "config",
        "rtol": case.rtol,
        "atol": case.atol,
        "stateless": int(case.stateless),
        "callers": job.callers,
    }
    for side, values in [("feed", case.feeds), ("fetch", case.fetches)]:
        for index, value in enumerate(values):
            key = f"{side}{index}"
            (folder / key).write_bytes(value.content)
            arguments[key] = value.name
            arguments[f"{key}.key"] = value.key
            arguments[f"{key}.dtype"] = value.dtype
            arguments[f"{key}.shape"] = " ".join(map(str, value.shape))
            arguments[f"{key}.file"] = folder / key
    return arguments


def measure(setting: Setting, job: Job, seconds: float) -> Measurement:
    """On as many CPUs as threads. Raises CannotRun, also for a wrong output."""
    launch = setting(job)
    cpus = sorted(os.sched_getaffinity(0))[: job.threads]
    with tempfile.TemporaryDirectory() as folder:
        arguments = {**_arguments(job, launch.config, Path(folder)), "seconds": seconds}
        result = subprocess.run(
            [*map(str, launch.command), *(f"{key}={value}" for key, value in arguments.items())],
            env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **launch.variables},
            preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            capture_output=True,
            text=True,
            errors="replace",
        )
    if result.returncode != 0:
        raise CannotRun(result.stderr.strip().rpartition("\n")[2] or f"exit {result.returncode}")
    return Measurement(launch.label, **json.loads(result.stdout.splitlines()[-1]))
