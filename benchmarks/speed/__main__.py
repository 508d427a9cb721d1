"""Run the speed benchmarks in turn, each in a process of its own. Use a quiet machine."""

import argparse
import subprocess
import sys
from pathlib import Path

USUAL = "misapp", "steps", "habit", "streaming", "onnx_latency", "preparation", "commands"


def main() -> None:
    parser = argparse.ArgumentParser(prog="make speed", description=__doc__)
    parser.add_argument("name", nargs="?", help=f"one script of this folder; default: {', '.join(USUAL)}")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to it")
    given = parser.parse_args()
    failed = []
    for name in [given.name] if given.name else USUAL:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *given.options]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"\nMissed a target, or could not run: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
