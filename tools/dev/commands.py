"""The command line of `./dev`."""

from __future__ import annotations

import argparse
import subprocess

from tools.dev.build import build
from tools.dev.environment import BUILD


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev", description="Set up, build and check Rillet.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("build", help="build everything, or the named targets")
    command.add_argument("targets", nargs="*")
    command.add_argument("--preset", default="release")
    command.set_defaults(action=lambda args: build(*args.targets, preset=args.preset))

    command = commands.add_parser("exec", help="run a command in the build environment")
    command.add_argument("words", nargs=argparse.REMAINDER)
    command.set_defaults(action=lambda args: BUILD.run(*args.words))

    args = parser.parse_args()
    try:
        args.action(args)
    except subprocess.CalledProcessError as error:
        return error.returncode
    return 0
