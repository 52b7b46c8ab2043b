"""The same cycle on every type of pthread mutex, built with and without symbols."""

import subprocess

import pytest
from hangdoc.diagnose import diagnose
from hangs import FULL, PROBE, snapshot_of

SOURCE = """
#define _GNU_SOURCE
#include <pthread.h>
pthread_mutex_t first_lock, second_lock;
pthread_barrier_t meet;
__attribute__((noinline)) void *take(void *reversed) {
  pthread_mutex_lock(reversed ? &second_lock : &first_lock);
  pthread_barrier_wait(&meet);
  pthread_mutex_lock(reversed ? &first_lock : &second_lock);
  return 0;
}
int main(void) {
  pthread_mutexattr_t type;
  pthread_mutexattr_init(&type);
  SETTING;
  pthread_mutex_init(&first_lock, &type);
  pthread_mutex_init(&second_lock, &type);
  pthread_barrier_init(&meet, 0, 2);
  pthread_t other;
  pthread_create(&other, 0, take, &type);
  take(0);
}
"""
SETTINGS = {
    "default": "",
    "recursive": "pthread_mutexattr_settype(&type, PTHREAD_MUTEX_RECURSIVE)",
    "checking": "pthread_mutexattr_settype(&type, PTHREAD_MUTEX_ERRORCHECK)",
    "adaptive": "pthread_mutexattr_settype(&type, PTHREAD_MUTEX_ADAPTIVE_NP)",
    "robust": "pthread_mutexattr_setrobust(&type, PTHREAD_MUTEX_ROBUST)",
    "shared": "pthread_mutexattr_setpshared(&type, PTHREAD_PROCESS_SHARED)",
    "inheriting": "pthread_mutexattr_setprotocol(&type, PTHREAD_PRIO_INHERIT)",
}


def build(folder, setting, *flags):
    (folder / "main.c").write_text(SOURCE)
    compiler = ["cc", "-pthread", f"-DSETTING={setting}", *flags, "main.c", "-o", "app"]
    subprocess.run(compiler, cwd=folder, check=True)
    return [folder / "app"]


@pytest.mark.parametrize("name", SETTINGS)
def test_a_cycle_is_found_and_its_locks_named(name, tmp_path):
    diagnosis = diagnose([snapshot_of(build(tmp_path, SETTINGS[name], "-O0", "-g"))])

    assert diagnosis.kind == "lock-inversion"
    # The kernel refuses the last lock of a priority-inheriting cycle, and glibc parks that thread.
    assert diagnosis.confidence == ("likely" if name == "inheriting" else "proven")
    assert {edge.resource for edge in diagnosis.edges} & {"first_lock", "second_lock"}
    assert (diagnosis.culprits[0].function, diagnosis.culprits[0].line) == ("take", 9)


@pytest.mark.parametrize("options", [FULL, PROBE], ids=["full", "probe"])
@pytest.mark.parametrize("flags", [["-O2", "-s"], ["-O2", "-static"]], ids=["stripped", "static"])
def test_the_proof_needs_no_symbols(flags, options, tmp_path):
    diagnosis = diagnose([snapshot_of(build(tmp_path, "", *flags), options)])

    assert (diagnosis.kind, diagnosis.confidence) == ("lock-inversion", "proven")
    assert diagnosis.holds_main_thread


def test_the_signature_survives_a_rebuild_elsewhere(tmp_path):
    signatures = set()
    for flags in (["-O0", "-g"], ["-O2"]):
        (folder := tmp_path / flags[0]).mkdir()
        signatures.add(diagnose([snapshot_of(build(folder, "", *flags))]).signature)

    assert len(signatures) == 1
