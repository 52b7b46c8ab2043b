"""Times `hangdoc reduce` on a generated 300-line C++ file with a ten-line hang scattered in it.

    python benchmarks/reduce_time.py [cvise | shrinkray]

It needs g++ and the reducer, and takes some minutes.
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hangdoc
from hangdoc.catalog.backend import Missing
from hangdoc.reduce.reducers import find_reducer

LINES, TIMEOUT_S, CHECK_S = 300, 2, 20
COMPILE = ["g++", "-std=c++17", "-O2", "-Wall", "-DNDEBUG", "-c"]
HANG = """\
template <class Left, class Right> struct Node {};
template <class T> using Level = Node<T, T>;
template <class T> using Levels2 = Level<Level<T>>;
template <class T> using Levels4 = Levels2<Levels2<T>>;
template <class T> using Levels8 = Levels4<Levels4<T>>;
template <class T> using Levels16 = Levels8<Levels8<T>>;
template <class T> using Levels32 = Levels16<Levels16<T>>;
template <class T> using Tree = Levels32<Levels8<T>>;
template <class T> int weigh(Tree<T> *);
int weight = sizeof(weigh(static_cast<Tree<Account0> *>(nullptr)));
"""
# Each block uses the one before it, so that they cannot be deleted in just any order.
BLOCK = """\
struct Account{n} {{
    std::string owner;
    std::vector<long> entries;
    long balance() const {{
        long sum = {start};
        for (long entry : entries) sum += entry % {modulus};
        return sum;
    }}
}};
long audit{n}(const Account{n} &account, int depth) {{
    if (depth > {modulus}) return account.balance();
    return {earlier} + static_cast<long>(account.owner.size());
}}

"""


def generated_source() -> str:
    chance = random.Random(1)
    parts = ["#include <string>\n#include <vector>\n\n"]
    for n in range(20):
        earlier = f"audit{n - 1}(Account{n - 1}{{}}, depth + 1)" if n else "depth"
        start, modulus = chance.randrange(100), chance.randrange(2, 50)
        parts.append(BLOCK.format(n=n, start=start, modulus=modulus, earlier=earlier))
    places = sorted(chance.sample(range(1, len(parts)), HANG.count("\n")))
    for place, line in zip(places, HANG.splitlines(keepends=True), strict=True):
        parts[place] += line
    missing = LINES - "".join(parts).count("\n")
    return "".join(parts) + "".join(f"int setting{n} = {n};\n" for n in range(missing))


def phase_of(name: str, folder: Path) -> str:
    diagnosis = hangdoc.execute([*COMPILE, name], timeout=CHECK_S, cwd=folder).diagnosis
    return diagnosis.details.get("phase", diagnosis.kind) if diagnosis else "it does not hang"


def children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(reducer: str, folder: Path) -> None:
    (folder / "big.cpp").write_text(generated_source())
    options = ["--output", "small.cpp", "--timeout", str(TIMEOUT_S), "--reducer", reducer]
    argv = [sys.executable, "-m", "hangdoc", "reduce", "big.cpp", *options]
    started, load = time.monotonic(), os.getloadavg()[0]
    subprocess.run([*argv, "--", *COMPILE, "big.cpp"], cwd=folder, check=True)
    wall_s, cpu_s = time.monotonic() - started, children_cpu_s()
    small = (folder / "small.cpp").read_text()
    print(small)
    print(f"{reducer}: {LINES} generated lines -> {len(small.splitlines())}")
    print(
        f"{wall_s:.0f} s, or {wall_s / TIMEOUT_S:.0f} budgets of {TIMEOUT_S} s; CPU {cpu_s:.0f} s"
    )
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores; load {load:.1f} before, {os.getloadavg()[0]:.1f} after")
    for name in ("big.cpp", "small.cpp"):
        print(f"{name} after {CHECK_S} s: {phase_of(name, folder)}")


if __name__ == "__main__":
    try:
        found = find_reducer(*sys.argv[1:2])
    except Missing as missing:
        print(f"Not measured: {missing}")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            measure(found.name, Path(scratch))
