"""What `./dev bench` times: the first run of a model's case, with its expected outputs."""

from __future__ import annotations

import ast
import base64
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_FLOAT32 = "<f4"
_STRING = "string"


@dataclass(frozen=True)
class Value:
    name: str
    # What the signature calls it, since converters keep only that.
    key: str
    dtype: str
    shape: tuple[int, ...]
    # Each string follows its length, which takes 8 bytes.
    content: bytes


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    feeds: list[Value]
    # Only those of float32.
    fetches: list[Value]
    rtol: float
    atol: float
    # Whether later runs are known to give the first one's outputs.
    stateless: bool


def _read_array(path: Path) -> tuple[str, tuple[int, ...], bytes]:
    if path.suffix == ".json":
        array = json.loads(path.read_text())
        strings = map(base64.b64decode, array["base64"])
        content = b"".join(len(string).to_bytes(8, "little") + string for string in strings)
        return _STRING, tuple(array["shape"]), content
    text, content = path.read_bytes()[10:].split(b"\n", 1)
    header = ast.literal_eval(text.decode())
    return header["descr"], header["shape"], content


def _signature_keys(rillet: Path, model: Path) -> dict[str, str]:
    report = subprocess.run([rillet, "inspect", "--json", model], check=True, capture_output=True)
    signature = json.loads(report.stdout)["signatures"].get("serving_default", {})
    sides = [signature.get(side, {}) for side in ("inputs", "outputs")]
    return {entry["tensor"]: key for side in sides for key, entry in side.items()}


def read_case(folder: Path, batch: int, stateless: bool, rillet: Path) -> Case:
    """A batch is that many copies of the case's own, along the first axis."""
    spec = json.loads((folder / "case.json").read_text())
    model = folder / spec["model"]
    keys = _signature_keys(rillet, model)

    def read(name: str, file: str) -> Value:
        dtype, shape, content = _read_array(folder / file)
        if shape:
            shape, content = (shape[0] * batch, *shape[1:]), content * batch
        return Value(name, keys.get(name, name), dtype, shape, content)

    run = spec["runs"][0]
    feeds = [read(*item) for item in run["feeds"].items()]
    fetches = [read(*item) for item in run["fetches"].items()]
    fetches = [fetch for fetch in fetches if fetch.dtype == _FLOAT32]
    if not fetches or any(feed.dtype not in (_FLOAT32, _STRING) for feed in feeds):
        sys.exit(f"{folder.name}: expected float32 or string feeds, and a float32 fetch")
    return Case(folder.name, model, feeds, fetches, spec["rtol"], spec["atol"], stateless)
