"""Times Rillet and its peers side by side."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tools.dev import models
from tools.dev.bench_runners import Measurement, Setting, measure, runtimes
from tools.dev.build import build

_ROW = "{:<16} {:>7}  {:<14} {:>9} {:>19} {:>10} {:>8}  {}"


@dataclass
class Entry:
    """One runtime on one model, at the quickest of its settings."""

    setting: Setting
    # Of the other settings, which may start sooner or need less memory.
    trials: list[Measurement]
    rounds: list[Measurement]

    def best(self, figure: Callable[[Measurement], float]) -> float:
        return min([median(map(figure, self.rounds)), *map(figure, self.trials)])


def _choose(settings: Sequence[Setting], trial: Callable[[Setting], Measurement]) -> Entry:
    if len(settings) == 1:
        return Entry(settings[0], [], [])
    trials = sorted(((trial(s), s) for s in settings), key=lambda pair: pair[0].latency)
    return Entry(trials[0][1], [measurement for measurement, _ in trials[1:]], [])


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def _compare(folder: Path, case: Path, threads: int, rounds: int, seconds: float) -> None:
    entries = {
        name: _choose(settings, lambda setting: measure(setting, case, threads, seconds / 2))
        for name, settings in runtimes(folder, threads).items()
    }
    for _ in range(rounds):
        for entry in entries.values():
            entry.rounds.append(measure(entry.setting, case, threads, seconds))
    ours = entries["Rillet"]
    for name, entry in entries.items():
        # Only neighbours in time are compared, since a machine's speed drifts.
        ratios = [theirs.latency / own.latency for theirs, own in zip(entry.rounds, ours.rounds)]
        row = _ROW.format(
            case.name,
            threads,
            name,
            _duration(median(measurement.latency for measurement in entry.rounds)),
            "" if entry is ours else f"{median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})",
            f"{entry.best(lambda m: m.cold_start) * 1e3:.0f} ms",
            f"{entry.best(lambda m: m.peak_bytes) / 1e6:.0f} MB",
            entry.setting.label,
        )
        print(row, flush=True)


def bench(names: Sequence[str], thread_counts: Sequence[int], rounds: int, seconds: float) -> None:
    cpus = len(os.sched_getaffinity(0))
    if rounds < 1 or not all(1 <= threads <= cpus for threads in thread_counts):
        sys.exit(f"Expected at least 1 round, and 1 to {cpus} threads")
    cases = models.export(names or models.HEADLINE)
    folder = build("model_bench", "tensorflow")
    print(f"\nBatch 1. Ratio: the peer's time over Rillet's; median and range of {rounds} rounds.")
    titles = ["Model", "Threads", "Runtime", "Latency", "Ratio", "Cold start", "Peak", "Setting"]
    print(_ROW.format(*titles))
    for case in cases:
        for threads in thread_counts:
            _compare(folder, case, threads, rounds, seconds)
