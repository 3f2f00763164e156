"""Measures the memory layer beside TensorFlow's, and prints each figure with its target."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

from tools.dev import models
from tools.dev.build import build
from tools.dev.environment import BUILD, ORACLE, ROOT

_SOURCES = ROOT / "bench/memory"
_SHARED = ROOT.parent / "shared"


def _verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def _scratch() -> Path:
    folder = ROOT / "build/bench-memory"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _peer() -> Path:
    """The library that wraps TensorFlow's allocators, compiled if it is out of date."""
    prefix = ORACLE.ensure()
    library = _scratch() / f"{prefix.name}.so"
    inputs = [_SOURCES / "tensorflow_peer.cc", _SOURCES / "contender.h"]
    if not library.exists() or any(f.stat().st_mtime > library.stat().st_mtime for f in inputs):
        headers = next(prefix.glob("lib/python3.*/site-packages/tensorflow/include"))
        compile_flags = ["-std=c++20", "-O2", "-DNDEBUG", "-w", "-shared", "-fPIC"]
        compile_flags += [f"-I{headers}", f"-I{prefix}/include"]
        link_flags = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ltensorflow_framework"]
        BUILD.run("g++", *compile_flags, inputs[0], "-o", library, *link_flags)
    return library


def _measure(*words: str | Path) -> Iterator[tuple[str, list[float]]]:
    program = build("memory_bench") / "bin/memory_bench"
    output = subprocess.run([program, *words], check=True, stdout=subprocess.PIPE, text=True).stdout
    rows = [line.split("\t") for line in output.splitlines()]
    return ((name, [float(figure) for figure in figures]) for name, *figures in rows)


def _record(what: str, cases: Sequence[Path]) -> list[Path]:
    program = build("record_memory") / "bin/record_memory"
    files = []
    for case in cases:
        done = subprocess.run([program, what, case], capture_output=True, text=True)
        if done.returncode != 0 or not done.stdout:
            print(f"{case.name} is left out: {done.stderr or 'it allocates nothing'}")
            continue
        files.append(_scratch() / f"{case.name}.{what}")
        files[-1].write_text(done.stdout)
    return files


def _speed() -> None:
    rows = _measure("speed", _peer())
    print(f"\n{'ns per allocate and free':<28}{'Rillet':>10}{'TensorFlow':>12}{'Ratio':>8}  Target")
    for name, (ours, theirs) in rows:
        if name.startswith("8 GiB"):
            bound = 1024 if name.endswith("KiB") else 1
            ratio, verdict = "", _verdict(f"under {bound}", ours < bound)
        else:
            least = 2 if name.startswith("Pool") else 3 if name.endswith("threads") else 5
            ratio = f"{theirs / ours:.1f}x"
            verdict = _verdict(f"at least {least}x", theirs >= least * ours)
        print(f"{name:<28}{ours:>10.2f}{theirs:>12.2f}{ratio:>8}  {verdict}")


def _traces() -> None:
    cases = sorted(file.parent for file in _SHARED.glob("models/*/case.json"))
    if not cases:
        print("\nThere is no ../shared/models, so no trace was replayed.")
        return
    rows = _measure("traces", _peer(), *_record("trace", cases))
    print(f"\n{'High-water marks, bytes':<28}{'Peak in use':>24}{'Highest offset':>24}")
    print(f"{'':<28}" + f"{'Rillet':>12}{'TensorFlow':>12}" * 2 + "  Target")
    for file, (peak, top, their_peak, their_top) in rows:
        figures = "".join(f"{figure:>12.0f}" for figure in (peak, their_peak, top, their_top))
        verdict = _verdict("no higher", peak <= their_peak and top <= their_top)
        print(f"{Path(file).stem:<28}{figures}  {verdict}")


def _heights(title: str, seconds: float, files: Sequence[Path], each: float | None) -> float:
    rows = _measure("plan", str(seconds), *files)
    print(f"\n{title:<28}{'Buffers':>10}{'Height / bound':>16}{'CPU ms':>10}")
    ratios = []
    for file, (buffers, ratio, milliseconds) in rows:
        verdict = f"  {_verdict(f'at most {each}', ratio <= each)}" if each else ""
        print(f"{Path(file).stem:<28}{buffers:>10.0f}{ratio:>16.3f}{milliseconds:>10.2f}{verdict}")
        ratios.append(ratio)
    return geometric_mean(ratios)


def _packing() -> None:
    files = sorted(_SHARED.glob("packing/*.csv"))
    if not files:
        print("\nThere is no ../shared/packing, so no instance was packed.")
        return
    print(f"Geometric mean {_heights('Packing, loading effort', 0, files, None):.3f}")
    mean = _heights("Packing, 1 s each", 1, files, None)
    print(f"Geometric mean {mean:.3f}  {_verdict('at most 1.15', mean <= 1.15)}")


def _arenas() -> None:
    _heights("Models, loading effort", 0, _record("arena", models.export(models.HEADLINE)), 1.05)


_PARTS: dict[str, Callable[[], None]] = {
    "speed": _speed,
    "traces": _traces,
    "packing": _packing,
    "arenas": _arenas,
}


def run(arguments: list[str]) -> None:
    """Runs the named parts, or all of them."""
    if unknown := set(arguments) - set(_PARTS):
        sys.exit(f"Unknown: {', '.join(sorted(unknown))}. The choices are: {', '.join(_PARTS)}")
    for name in arguments or _PARTS:
        _PARTS[name]()
