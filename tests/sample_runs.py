"""Made-up runs, for the tests of what happens to a run after it is captured."""

from hangdoc.model import (
    FORMAT,
    Diagnosis,
    Edge,
    Expectation,
    Frame,
    Machine,
    Node,
    Problem,
    Process,
    Result,
    Run,
    Snapshot,
    Syscall,
    Thread,
    Tick,
)
from msgspec.structs import replace

FILE = "/project/train.py"
NOISE = [Frame(f"libc_call_{n}", None, None, module="/usr/lib/libc.so.6") for n in range(6)]
# Markup, a workflow command, terminal escapes, a NUL, a reordering mark and a raw byte.
HOSTILE = (
    "</title></pre><script>alert(1)</script><img src=x onerror=alert(1)>\"' ]]> &amp; `` ``` \\| "
    "[red]x[/red] [a](http://a.invalid) {{7*7}} %0A\n::error::forged\r##[error]forged "
    "\x1b[2J\x1b]0;title\x07\x9b\x00\u202e\udcff"
)


def own(function, line):
    return Frame(function, FILE, line, "python")


def thread(tid, name, frame):
    return Thread(tid, name, "S", syscall=Syscall("futex"), frames=[*NOISE, frame, *NOISE])


def ok(name="case", backend="host", variant="fixed", seconds=0.2, **fields):
    return replace(Result(name, backend, variant, "ok", seconds, None), **fields)


def skipped(name="case", backend="cuda", variant="bug"):
    return ok(name, backend, variant, 0.0, outcome="skipped", reason="no GPU was found")


def hang(name="case", backend="host", variant="bug", *, ring=2, victims=0, text="", **changes):
    """`ring` threads wait in a cycle and `victims` more behind it. `text` is put in every string.

    `changes` replace fields of the diagnosis.
    """
    places = [own(f"step_{n}{text}", 10 + n) for n in range(ring)] + [own("serve", 5)] * victims
    threads = [thread(100 + n, f"worker-{n}{text}", place) for n, place in enumerate(places)]
    holders = [(n + 1) % ring for n in range(ring)] + [0] * victims
    edges = [
        Edge(
            waiter=f"t{n}",
            holder=f"t{holder}",
            resource=f"lock_{holder}{text}",
            via="lock",
            sentence=f"worker-{n} waits for lock_{holder}{text}.",
            inferred=n == 1,
            in_cycle=n < ring,
            waits_at=places[n],
        )
        for n, holder in enumerate(holders)
    ]
    diagnosis = Diagnosis(
        kind="lock-inversion",
        confidence="likely",
        summary="\n".join(edge.sentence for edge in edges[:2]),
        culprits=places[:2],
        edges=edges,
        advice=f"take the locks in one order{text}.",
        signature="abc123",
        nodes=[Node(f"t{n}", each.name, 100, each.tid) for n, each in enumerate(threads)],
        notes=[text] if text else [],
        details={text: text} if text else {},
    )
    snapshot = Snapshot(
        100,
        [Process(100, 1, f"python{text}", threads=threads)],
        sources={FILE: {n: f"source line {n}{text}" for n in range(8, 14)}},
        timeline=[Tick(0.5, 1.0, gpu_percent=100), Tick(1.2, 0.0, gpu_percent=0)],
        problems=[Problem(text, text)] if text else [],
    )
    return Result(
        name + text,
        backend,
        variant,
        "hang",
        1.2,
        replace(diagnosis, **changes),
        command=["python", f"train.py{text}"],
        caveat=text or None,
        fix_diff=f"--- bug\n+++ fixed\n-old line{text}\n+new line\n",
        output_tail=f"epoch 3{text}\n",
        snapshots=[snapshot],
    )


def as_expected(result):
    kind = result.diagnosis.kind if result.diagnosis else None
    return replace(result, expected=Expectation(result.outcome, kind), as_expected=True)


def run_of(*results, partial=False):
    machine = Machine("node01", {"python": "3.12.1"})
    return Run(FORMAT, list(results), "run", "2026-01-01T00:00:00Z", machine, partial)
