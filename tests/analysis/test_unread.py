"""What could not be read is unknown, and never absent."""

import os
import subprocess

import pytest
from hangdoc.diagnose import diagnose
from hangdoc.model import Problem
from hangs import snapshot_of
from platform_support import LOADER, glibc_folder
from targets import HANGDOC, compile_c, python

FULL_PIPE = """
    import subprocess, sys
    producer = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
    reader = subprocess.Popen([sys.executable, "-c", {reader!r}], stdin={stdin})
    producer.wait()
    reader.wait()
"""


@pytest.fixture(scope="module")
def deadlocked():
    return snapshot_of(python(FULL_PIPE.format(reader="input()", stdin="subprocess.PIPE")))


@pytest.mark.parametrize("collector", ["memory", "files", "waits"])
@pytest.mark.parametrize("whose", [0, 1, 2, None])
def test_no_proof_rests_on_a_process_that_was_not_read_in_full(deadlocked, collector, whose):
    deadlocked.problems = []
    assert diagnose([deadlocked]).confidence == "proven"
    pid = None if whose is None else deadlocked.processes[whose].pid
    deadlocked.problems = [Problem(collector, "it was cut off", pid)]
    found = diagnose([deadlocked])
    assert found.confidence != "proven"
    assert any("it was cut off" in note for note in found.notes)


def test_a_reader_that_may_not_be_read_is_left_to_drain_the_pipe(tmp_path):
    reader = (
        "import ctypes, sys, time; ctypes.CDLL(None).prctl(4, 0); time.sleep(2);"  # not dumpable
        " sys.stdin.buffer.read()"
    )
    # Root may read any process, unless it gives that up.
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    program = python(FULL_PIPE.format(reader=reader, stdin="producer.stdout"))
    done = subprocess.run(
        [*drop, *HANGDOC, "exec", "--", *program], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_process_with_its_own_seccomp_filter_is_not_asked_for_its_timers(tmp_path):
    source = """
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <pthread.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        struct sock_filter deadly[] = {
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getitimer, 0, 1),
          BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
        pthread_mutex_t mutex;
        int main(void) {
          prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, deadly});
          pthread_mutex_lock(&mutex);
          pthread_mutex_lock(&mutex);
        }
    """
    snapshot = snapshot_of([compile_c(tmp_path, source)])
    snapshot.trigger = "budget"
    assert "timer pending could not be read" in diagnose([snapshot]).ways_out[0]


@pytest.mark.runtimes
@pytest.mark.skipif(os.geteuid() != 0, reason="a PID namespace needs root")
def test_a_join_on_glibc_2_43_is_no_join_of_thread_2(tmp_path):
    """The joiner's futex holds 2, and so does the main thread's id in a new PID namespace."""
    libraries = glibc_folder("newest")
    source = """
        #include <pthread.h>
        #include <unistd.h>
        void *work(void *unused) { sleep(200); }
        int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }
    """
    command = f"{libraries / LOADER} --library-path {libraries} {compile_c(tmp_path, source)}; true"
    found = diagnose([snapshot_of(["unshare", "-pf", "--mount-proc", "sh", "-c", command])])
    assert found.kind == "slow"
    assert any(edge.via == "join" and edge.holder != edge.waiter for edge in found.edges)
