"""Times Rillet and its peers side by side."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median

from tools.dev import bench_peers, bench_report, models
from tools.dev.bench_case import read_case
from tools.dev.bench_report import Result
from tools.dev.bench_runners import (
    OURS,
    PEERS,
    CannotRun,
    Job,
    Measurement,
    Runner,
    Setting,
    switches,
)
from tools.dev.build import build
from tools.dev.environment import ROOT
from tools.dev.oracle import chosen

_PUBLIC_MODELS = ROOT.parent / "shared/models"
# A runtime that takes more seconds than this to start keeps its process from round to round.
_SLOW_START = 1.0
# A shared machine's speed can change within a second, so a round is cut into turns this short.
_TURN_SECONDS = 0.06


@dataclass(frozen=True)
class Options:
    peers: Sequence[str]
    thread_counts: Sequence[int]
    batch: int
    callers: int
    rounds: int
    seconds: float


@dataclass
class Entry:
    """One runtime on one model, at the quickest of its settings."""

    runtime: str
    setting: Setting = field(default_factory=Setting)
    runner: Runner | None = None
    # Of the other settings, which may start sooner or need less memory.
    trials: list[Measurement] = field(default_factory=list)
    # The turns of each round.
    rounds: list[list[Measurement]] = field(default_factory=list)
    failure: str = ""

    def choose(self, job: Job, seconds: float) -> None:
        """Turns on each switch in turn, and leaves it on if that is quicker."""
        for name in switches(self.runtime, job):
            rival = Entry(self.runtime, replace(self.setting, **{name: True}))
            with contextlib.closing(rival):
                _play_round([self, rival], job, seconds)
                if not rival.failure and (self.failure or rival.ratios(self)[0] < 1):
                    self.setting, self.failure = rival.setting, ""
                    self.runner, rival.runner = rival.runner, self.runner
                    self.rounds, rival.rounds = rival.rounds, self.rounds
                self.trials += [turns[0] for turns in rival.rounds if turns]
            self.rounds = []

    def start_round(self, job: Job) -> None:
        self.rounds.append([])
        try:
            if not self.failure:
                self.runner = self.runner or Runner(self.runtime, self.setting, job)
        except CannotRun as error:
            self.failure = str(error)

    def take_turn(self, seconds: float) -> None:
        try:
            if self.runner:
                self.rounds[-1].append(self.runner.take_turn(seconds))
        except CannotRun as error:
            self.failure = str(error)
            self.close()

    def close(self) -> None:
        if self.runner:
            self.runner.close()
        self.runner = None

    def best(self, figure: Callable[[Measurement], float]) -> float:
        return min([median(figure(turns[0]) for turns in self.rounds), *map(figure, self.trials)])

    def ratios(self, other: Entry) -> list[float]:
        """Its time over the other's, in each round. Only neighbouring turns are compared."""
        return [
            median(own.latency / theirs.latency for own, theirs in zip(*rounds))
            for rounds in zip(self.rounds, other.rounds)
        ]

    def result(self, job: Job, ours: Entry) -> Result:
        result = Result(job.case.name, job.threads, self.runtime, self.failure)
        if self.failure:
            return result
        return replace(
            result,
            setting=self.rounds[0][0].setting,
            latency=median(turn.latency for turns in self.rounds for turn in turns),
            ratios=[] if self is ours or ours.failure else self.ratios(ours),
            cold_start=self.best(lambda measurement: measurement.cold_start),
            peak_bytes=self.best(lambda measurement: measurement.peak_bytes),
        )


def _play_round(entries: Sequence[Entry], job: Job, seconds: float) -> None:
    for entry in entries:
        entry.start_round(job)
    quickest = min((entry.runner.start.latency for entry in entries if entry.runner), default=0)
    turns = max(int(seconds / max(quickest, _TURN_SECONDS)), 1)
    for entry in [*entries] * turns:
        entry.take_turn(_TURN_SECONDS)
    for entry in entries:
        if entry.runner and entry.runner.start.cold_start < _SLOW_START:
            entry.close()


def _compare(job: Job, options: Options) -> list[Result]:
    """Settings are chosen at the job's own number of threads, which is the most."""
    entries = [Entry(OURS), *(Entry(PEERS[peer]) for peer in options.peers)]
    results = []
    with contextlib.ExitStack() as cleanup:
        for entry in entries:
            cleanup.callback(entry.close)
            entry.choose(job, options.seconds / 2)
        for threads in sorted(options.thread_counts, reverse=True):
            job = replace(job, threads=threads)
            for _ in range(options.rounds):
                _play_round(entries, job, options.seconds)
            results += [entry.result(job, entries[0]) for entry in entries]
            for entry in entries:
                entry.close()
                entry.rounds = []
    return sorted(results, key=lambda result: result.threads)


def _folders(names: Sequence[str]) -> list[Path]:
    public = sorted(path.parent.name for path in _PUBLIC_MODELS.glob("*/case.json"))
    names = chosen(names or models.HEADLINE, [*models.ALL, "others", *public])
    names = [each for name in names for each in (models.OTHERS if name == "others" else [name])]
    if exported := [name for name in names if name in models.ALL]:
        models.export(exported)
    return [(models.FOLDER if name in models.ALL else _PUBLIC_MODELS) / name for name in names]


def bench(names: Sequence[str], options: Options, markdown: bool, chart: bool) -> None:
    cpus = len(os.sched_getaffinity(0))
    counts = (options.rounds, options.batch, options.callers, *options.thread_counts)
    if min(counts) < 1 or max(options.thread_counts) > cpus:
        sys.exit(f"Expected a batch, callers and rounds of at least 1, and 1 to {cpus} threads")
    folders = _folders(names)
    built = build("model_bench", "tensorflow", "bin/rillet")
    cases = [
        read_case(folder, options.batch, folder.parent == models.FOLDER, built / "bin/rillet")
        for folder in folders
    ]
    for case in cases if "onnxruntime" in options.peers else []:
        bench_peers.onnx_model(case)
    if set(options.peers) != {"libtensorflow"}:
        print(f"\n{bench_peers.versions()}")

    conditions = f"Batch {options.batch}, {options.callers} caller{'s' * (options.callers > 1)}"
    caption = f"{conditions}. Median and range of {options.rounds} rounds."
    print(f"\nRatio: the peer's time over Rillet's. {caption}\n{bench_report.HEADER}")
    results = []
    for case in cases:
        job = Job(built, case, max(options.thread_counts), options.callers)
        for result in _compare(job, options):
            print(bench_report.row(result), flush=True)
            results.append(result)

    record = ROOT / "build/bench.json"
    record.write_text(json.dumps({"caption": caption, "results": list(map(asdict, results))}))
    if markdown:
        print(f"\n{bench_report.markdown(results)}")
    if chart:
        script = ROOT / "bench/models/chart.py"
        subprocess.run([bench_peers.python(), script, record, ROOT / "docs/speed.svg"], check=True)
    if any(result.failure and result.runtime == OURS for result in results):
        sys.exit("Rillet failed on a model")
