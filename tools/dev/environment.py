"""Creates the conda-forge environments and runs commands inside them."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rillet"
_INSTALLER = ["py-rattler>=0.15,<1", "PyYAML>=6,<7"]


def _install(file: Path, prefix: Path) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    for tool, *words in (["micromamba"], ["mamba", "env"], ["conda", "env"]):
        if shutil.which(tool):
            options: list[str | Path] = ["create", "-q", "-p", prefix, "-f", file]
            answers = {"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"}
            subprocess.run([tool, *words, *options], check=True, env={**os.environ, **answers})
            return
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        python = Path(folder) / "bin/python"
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *_INSTALLER], check=True)
        subprocess.run(
            [python, "-I", ROOT / "tools/dev/rattler_install.py", file, prefix], check=True
        )


class Environment:
    """One environment file. Checkouts whose files are equal share one installation."""

    def __init__(self, name: str, file: Path) -> None:
        self.file = file
        self.prefix = CACHE / f"{name}-{hashlib.sha256(file.read_bytes()).hexdigest()[:12]}"

    def ensure(self) -> Path:
        """Installs the environment unless it is complete, and returns its prefix."""
        complete = self.prefix / ".complete"
        if not complete.exists():
            print(f"Installing {self.file.relative_to(ROOT)} in {self.prefix}", flush=True)
            shutil.rmtree(self.prefix, ignore_errors=True)
            _install(self.file, self.prefix)
            complete.touch()
        return self.prefix

    def variables(self) -> dict[str, str]:
        prefix = self.ensure()
        return {
            **os.environ,
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}",
            "CMAKE_PREFIX_PATH": str(prefix),
            "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
            "CXX": str(prefix / "bin/g++"),
            "CC": str(prefix / "bin/gcc"),
            "CCACHE_BASEDIR": str(ROOT),
        }

    def run(self, *command: str | Path, extra: Mapping[str, str] | None = None) -> None:
        """Runs a command in the checkout's root, and raises if it fails."""
        variables = {**self.variables(), **(extra or {})}
        subprocess.run([str(word) for word in command], check=True, cwd=ROOT, env=variables)


BUILD = Environment("build", ROOT / "environment.yml")
ORACLE = Environment("oracle", ROOT / "tools/oracle/environment.yml")
LINT = Environment("lint", ROOT / "tools/dev/lint-environment.yml")
