"""Copies the licences of the conda packages whose code an installation holds."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

_Package = dict[str, Any]


def _packages(libraries: Iterable[Path], names: Collection[str]) -> Iterator[tuple[Path, _Package]]:
    """Those that own `libraries` or have one of `names`, each with its environment."""
    owned: dict[Path, set[str]] = {}
    for library in libraries:
        prefix = library.resolve().parents[1]
        owned.setdefault(prefix, set()).add(str(library.resolve().relative_to(prefix)))
    for prefix, files in owned.items():
        unclaimed = set(files)
        for record in sorted(prefix.glob("conda-meta/*.json")):
            package = json.loads(record.read_text())
            if package["name"] in names or not files.isdisjoint(package["files"]):
                unclaimed -= set(package["files"])
                yield prefix, package
        for file in sorted(unclaimed):
            print(f"Warning: add the licence of {prefix / file}, which is not from conda")


def _unpacked(prefix: Path, package: _Package) -> Path:
    folder = Path(package["extracted_package_dir"])
    if not folder.exists():
        sys.exit(f"{folder} held a licence, and is gone. Delete {prefix} to fetch it again.")
    return folder


def _gpl(prefix: Path) -> Path:
    """GCC's libraries come with only their exception to the GPL. The linker's package has it."""
    record = next(prefix.glob("conda-meta/ld_impl_*.json"))
    return _unpacked(prefix, json.loads(record.read_text())) / "info/licenses/COPYING3"


def copy(libraries: Iterable[Path], names: Collection[str], folder: Path) -> None:
    rows = []
    for prefix, package in _packages(libraries, names):
        target = folder / "third-party" / package["name"]
        unpacked = _unpacked(prefix, package)
        # Most packages keep their licences beside their files, and a few among them.
        texts = {file: file.name for file in (unpacked / "info/licenses").rglob("*")}
        texts |= {
            prefix / file: Path(file).name
            for file in package["files"]
            if file.startswith("share/licenses/")
        }
        if "GCC-exception" in package["license"]:
            texts[_gpl(prefix)] = "COPYING3"
        target.mkdir(parents=True, exist_ok=True)
        for text, name in texts.items():
            if text.is_file():
                shutil.copyfile(text, target / name)
        home = json.loads((unpacked / "info/about.json").read_text()).get("home", "")
        rows.append(f"| {package['name']} | {package['version']} | {package['license']} | {home} |")
    heading = [
        "Rillet holds code from these packages. Their licences are in third-party/.\n",
        "| Package | Version | Licence | Source |",
        "| --- | --- | --- | --- |",
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "THIRD-PARTY.md").write_text("\n".join([*heading, *sorted(rows), ""]))
