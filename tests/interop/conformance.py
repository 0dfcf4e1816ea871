"""Runs the official suite's client scenarios for both eras. Arguments are passed to the suite."""

import shlex
import subprocess
import sys

from turn import HERE, PATIENCE_SECONDS, PROGRAMS

ERAS = ["2025-11-25", "2026-07-28"]


def passes(era: str) -> bool:
    client = shlex.join([sys.executable, str(HERE / "conformance_client.py")])
    options = ["--command", client, "--requirements", era, f"--timeout={PATIENCE_SECONDS * 1000}"]
    return subprocess.call([PROGRAMS / "conformance", "client", *options, *sys.argv[1:]]) == 0


if __name__ == "__main__":
    failed = [era for era in ERAS if not passes(era)]
    sys.exit(f"Required scenarios fail for {' and '.join(failed)}." if failed else 0)
