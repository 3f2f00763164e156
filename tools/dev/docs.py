"""Rewrites the generated documentation."""

from __future__ import annotations

import subprocess

from tools.dev.build import build
from tools.dev.environment import ROOT


def docs() -> None:
    page = subprocess.check_output([build("ops_test") / "bin/ops_test", "--ops-page"])
    (ROOT / "docs/ops.md").write_bytes(page)
