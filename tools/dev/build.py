"""Configures and builds a CMake preset."""

from __future__ import annotations

import os
from pathlib import Path

from tools.dev.environment import BUILD, ROOT


def configure(preset: str = "release") -> Path:
    """Returns the preset's build folder, configured for the current environment."""
    folder = ROOT / "build" / preset
    stamp = folder / "environment.txt"
    if not stamp.exists() or stamp.read_text() != str(BUILD.prefix):
        BUILD.run("cmake", "--preset", preset, "--fresh", "--log-level=WARNING")
        stamp.write_text(str(BUILD.prefix))
    return folder


def build(*targets: str, preset: str = "release") -> Path:
    folder = configure(preset)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    BUILD.run("ninja", "-C", folder, "-j", jobs, *targets)
    return folder
