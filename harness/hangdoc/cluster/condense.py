"""Keeps a job of thousands of ranks small: those that wait as many others do are cut to the bone.

What is cut changes no diagnosis, and is still in each rank's own run.
"""

from collections import Counter

from hangdoc.model import Frame, Snapshot
from hangdoc.model.ranks import Rank
from hangdoc.runtimes.bystanders import does_users_work
from hangdoc.runtimes.rank_jobs import operations_of
from hangdoc.runtimes.scene import Family, Scene
from hangdoc.runtimes.torch_distributed import gloo_work, is_helper

KEPT_WHOLE = 4  # of the ranks that look alike


class Condenser:
    def __init__(self) -> None:
        self._looks: Counter[tuple[object, ...]] = Counter()
        self._stacks: dict[tuple[Frame, ...], list[Frame]] = {}
        self._frames: dict[Frame, Frame] = {}
        self._modules: dict[tuple[str, ...], list[str]] = {}

    def condense(self, snapshot: Snapshot, ranks: list[Rank]) -> None:
        scene, facts = Scene([snapshot]), {rank.pid: rank for rank in ranks}
        cut = [
            self._cut(family, facts[family.process.pid], scene)
            for family in scene.families
            if family.process.pid in facts
        ]
        for family in scene.families:
            # Actors and their family refer to each other, and would keep what was cut in memory.
            vars(family).clear()
        if cut and all(cut):
            snapshot.sources, snapshot.timeline, snapshot.output_tail = {}, [], ""
        for process in snapshot.processes:
            process.modules = self._modules.setdefault(tuple(process.modules), process.modules)
            for thread in process.threads:
                thread.frames = self._shared(thread.frames)
                thread.samples = [self._shared(sample) for sample in thread.samples]

    def _shared(self, frames: list[Frame]) -> list[Frame]:
        if (known := self._stacks.get(tuple(frames))) is None:
            known = [self._frames.setdefault(frame, frame) for frame in frames]
            self._stacks[tuple(known)] = known
        return known

    def _cut(self, family: Family, facts: Rank, scene: Scene) -> bool:
        operations = operations_of(family, facts, scene)
        if not operations or any(not op.still or op.role == "queued" for op in operations.values()):
            return False
        look = tuple((op.name, *actor.user_frames) for actor, op in operations.items())
        self._looks[look] += 1
        if self._looks[look] <= KEPT_WHOLE:
            return False
        process = family.process
        own = [a for a in family.threads if not is_helper(a) and does_users_work(a)]
        process.threads = [a.thread for a in family.threads if a in own or gloo_work(a)]
        for actor in operations:
            actor.thread.samples = []
        if len(own) == len(operations):  # no other rule will be asked about this process
            process.modules, process.files = [], []
        return True
