"""What `pytest --hangdoc` costs for each test, beside pytest-timeout alone.

The suite is generated: tests that do nothing. Runs alternate, and the difference between a large
and a small suite removes the cost of starting.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SUITE = """
import os, pytest

@pytest.mark.parametrize("number", range(int(os.environ["TESTS"])))
def test_nothing(number):
    pass
"""
FLAGS = {
    "pytest": [],
    "with --timeout": ["--timeout=600"],
    "with --timeout --hangdoc": ["--timeout=600", "--hangdoc"],
}


def seconds(folder: str, flags: list[str], tests: int) -> float:
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *flags]
    started = time.perf_counter()
    subprocess.run(
        ["env", f"TESTS={tests}", *command], cwd=folder, stdout=subprocess.DEVNULL, check=True
    )
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    starts: dict[str, list[float]] = {name: [] for name in FLAGS}
    each: dict[str, list[float]] = {name: [] for name in FLAGS}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_nothing.py").write_text(SUITE)
        for _ in range(arguments.rounds):
            for name, flags in FLAGS.items():
                starts[name].append(start := seconds(folder, flags, 1))
                whole = seconds(folder, flags, 1 + arguments.tests)
                each[name].append((whole - start) / arguments.tests)
    plain = statistics.median(each["pytest"])
    print(f"{'':26}{'start, s':>10}{'a test, ms':>12}{'added, ms':>11}{'ratio':>7}")
    for name in FLAGS:
        start, test = statistics.median(starts[name]), statistics.median(each[name])
        added = 1e3 * (test - plain)
        print(f"{name:26}{start:10.2f}{1e3 * test:12.2f}{added:11.2f}{test / plain:7.2f}")


if __name__ == "__main__":
    main()
