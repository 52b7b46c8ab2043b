"""Gathers what the page shows of each hang, crash or failure, within the page's bounds."""

import shlex
from dataclasses import dataclass

from hangdoc.gate import Change, Comparison, key_of
from hangdoc.model import Diagnosis, Problem, Result, Run
from hangdoc.report.html.excerpts import Excerpt, culprit_excerpts, diff_lines
from hangdoc.report.html.graph import Graph, draw_graph
from hangdoc.report.html.timeline import Plot, plot_timeline
from hangdoc.report.rank_tree import rank_tree
from hangdoc.report.safe import last_lines
from hangdoc.report.selection import distinct, urgency
from hangdoc.report.stacks import StackGroup, Stretch, fold, group_stacks
from hangdoc.report.text import is_finding, output_of

_MOST_SECTIONS = 150
_MOST_FRAMES = 30_000  # on the page; shared among its sections
_MOST_STACKS = 1000
_MOST_PROBLEMS = 10
_OUTPUT_LINES = 40


@dataclass
class Stack:
    anchor: str
    group: StackGroup
    stretches: list[Stretch]


@dataclass
class Section:
    anchor: str
    attempts: list[Result]  # all that ended this way; the first is shown
    change: Change | None
    diagnosis: Diagnosis | None
    side_knots: list[Diagnosis]
    graph: Graph | None
    excerpts: list[Excerpt]
    diff: list[tuple[str, str]]
    plots: list[Plot]
    ranks: list[str]
    stacks: list[Stack]
    stacks_left_out: int
    anchors: dict[str, str]  # of each node's stack
    command: str
    output: list[str]
    problems: list[Problem]


@dataclass
class Sections:
    shown: list[Section]
    left_out: int


def build_sections(run: Run, comparison: Comparison | None) -> Sections:
    changes = {c.key: c for c in (comparison.changes if comparison else []) if c.sentence}
    failing = {key for key, change in changes.items() if change.fails}
    told = distinct(r for r in run.results if r.diagnosis or r.side_knots or is_finding(r))
    told.sort(key=lambda alike: (key_of(alike[0]) not in failing, urgency(alike[0])))
    chosen = told[:_MOST_SECTIONS]
    shown = [
        _section(f"r{n}", alike, changes.get(key_of(alike[0])), _MOST_FRAMES // len(chosen))
        for n, alike in enumerate(chosen, 1)
    ]
    return Sections(shown, len(told) - len(shown))


def _section(anchor: str, attempts: list[Result], change: Change | None, frames: int) -> Section:
    result = attempts[0]
    diagnosis = result.diagnosis or next(iter(result.side_knots), None)
    groups = group_stacks(result)
    abridged = any(1 < len(group.node_ids) < len(group.names) for group in groups)
    graph = draw_graph(diagnosis, abridged=abridged) if diagnosis else None
    drawn = {box.node_id for box in graph.boxes if box.node_id} if graph else set()
    groups.sort(key=lambda group: drawn.isdisjoint(group.node_ids))
    stacks: list[Stack] = []
    for group in groups[:_MOST_STACKS]:
        frames -= len(group.frames)
        if frames < 0 and stacks and drawn.isdisjoint(group.node_ids):
            break
        stacks.append(Stack(f"{anchor}s{len(stacks) + 1}", group, fold(group.frames)))
    problems = {(p.collector, p.cause): p for s in result.snapshots for p in s.problems}
    return Section(
        anchor=anchor,
        attempts=attempts,
        change=change,
        diagnosis=diagnosis,
        side_knots=[
            k for k in result.side_knots if diagnosis and k.signature != diagnosis.signature
        ],
        graph=graph,
        excerpts=culprit_excerpts(result, diagnosis.culprits if diagnosis else []),
        diff=diff_lines(result.fix_diff or ""),
        plots=plot_timeline(next((s.timeline for s in result.snapshots if s.timeline), [])),
        ranks=rank_tree(result),
        stacks=stacks,
        stacks_left_out=len(groups) - len(stacks),
        anchors={node: stack.anchor for stack in stacks for node in stack.group.node_ids},
        command=shlex.join(result.command),
        output=last_lines(output_of(result), _OUTPUT_LINES),
        problems=list(problems.values())[:_MOST_PROBLEMS],
    )
