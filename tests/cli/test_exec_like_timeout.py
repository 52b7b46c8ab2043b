"""`hangdoc exec` and coreutils' timeout, each given the same words in the same situation."""

import argparse
import fcntl
import json
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest
from hangdoc.cli.exec_arguments import add_arguments
from hangdoc.runtimes import launch_environment
from targets import DEADLINE_S, DEADLOCK, HANGDOC, ends, python, running

CHECKOUT = Path(__file__).parents[2]
TIMEOUT = [shutil.which("timeout")]
SIGNAL_STATE = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HANGDOC_OUT", raising=False)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """`hangdoc exec` through the launcher, laid out as pip does it and linked to as by pipx."""
    folder = tmp_path_factory.mktemp("a folder")
    shutil.copy(CHECKOUT / "bin/hangdoc", folder)
    script = folder / "_hangdoc"
    script.write_text(f"#!{sys.executable}\nfrom hangdoc.__main__ import run\nexit(run())\n")
    script.chmod(0o755)
    link = tmp_path_factory.mktemp("links") / "hangdoc"
    link.symlink_to(folder / "hangdoc")
    return [str(link), "exec"]


@pytest.fixture
def alike(installed):
    """Calls `observe` with each wrapper, and gives what both gave."""

    def compare(observe):
        expected = observe(TIMEOUT)
        assert observe(installed) == expected
        return expected

    return compare


def run(argv, **settings):
    defaults = {"stdin": subprocess.DEVNULL, "start_new_session": True, "timeout": DEADLINE_S}
    done = subprocess.run(argv, capture_output=True, **defaults | settings)
    return done.returncode, done.stdout, done.stderr


def shell(script, wrapper):
    """`"$@"` in the script is the wrapper."""
    return run(["bash", "-c", script, "bash", *wrapper])


def test_a_reader_that_has_seen_enough_ends_a_silent_command(alike):
    Path("log").write_text("READY\n")
    script = '"$@" 60 tail -f log | grep -m1 READY; echo ${PIPESTATUS[0]}'
    assert alike(lambda wrapper: shell(script, wrapper)) == (0, b"READY\n141\n", b"")


@pytest.mark.parametrize(("trap", "status"), [("", 141), ("trap '' PIPE;", 1)])
def test_a_reader_that_is_gone_from_the_start(alike, trap, status):
    script = f'{trap} exec 3> >(:); wait $!; "$@" 60 /bin/echo hello >&3; exit $?'
    assert alike(lambda wrapper: shell(script, wrapper))[0] == status


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-", ">&- 2>/dev/null"])
def test_closed_streams_stay_closed_and_other_descriptors_open(alike, closing):
    probe = "for n in {0..20}; do [ -e /proc/$$/fd/$n ] && fds+=($n); done; echo ${fds[@]} >open"

    def observe(wrapper):
        Path("open").write_text("")
        shell(f"\"$@\" 60 bash -c '{probe}' 5</ 10</ {closing}", wrapper)
        return Path("open").read_text().split()

    assert len(alike(observe)) == 5 - closing.count("&-")


@pytest.mark.parametrize("redirection", [">&-", "1</dev/null", ">/dev/full"])
def test_output_that_cannot_be_written_fails_the_command(alike, redirection):
    assert alike(lambda w: shell(f'"$@" 60 /bin/echo hello {redirection}', w))[0] == 1


@pytest.mark.parametrize(
    ("ignored", "blocked"),
    [("", ""), ("PIPE XFSZ CHLD USR1 TTIN TTOU TSTP", "USR2 INT"), ("RTMAX", "PIPE CHLD RTMIN")],
)
def test_ignored_and_blocked_signals(alike, ignored, blocked):
    def prepare():
        for name in ignored.split():
            signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_IGN)
        signal.pthread_sigmask(
            signal.SIG_BLOCK, [signal.Signals[f"SIG{n}"] for n in blocked.split()]
        )

    assert alike(lambda w: run([*w, "60", *SIGNAL_STATE], preexec_fn=prepare))[0] == 0


def test_nohup_holds_as_it_does_with_no_wrapper(installed):
    assert run(["nohup", *installed, "60", *SIGNAL_STATE]) == run(["nohup", *SIGNAL_STATE])


def test_every_spelling_of_a_signal():
    parser = argparse.ArgumentParser(exit_on_error=False)
    add_arguments(parser)
    spellings = (
        "TERM term SigTerm 15 015 SIG15 143 271 130 IOT CLD POLL IO PWR STKFLT EXIT 0 128 RTMIN 64"
        " RTMAX rtmin+1 SIGRTMIN+30 RTMIN1 RTMAX-1 RTMAX-30 RTMAX+0 RTMIN+31 RTMIN-1 RTMAX+1"
        " RTMAX-31 RTMIN+ 65 SIG143 255 SIG SIGSIGINT +9 9x \N{ARABIC-INDIC DIGIT NINE}"
    )
    for text in ["", *spellings.split()]:
        try:
            ours = str(int(parser.parse_args([f"--sig={text}"]).signal))
        except argparse.ArgumentError:
            ours = "refused"
        sent = [
            run([*TIMEOUT, "-v", "-k", ".001", f"--sig={word}", ".001", "sleep", "60"])[2]
            for word in (text, ours)
        ]
        said = [re.search(rb"invalid signal|sending signal \S+", each)[0] for each in sent]
        assert said[0] == said[1], text


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("-s RTMIN+1 --preserve-status 0.1 sleep 60", 128 + signal.SIGRTMIN + 1),
        ("60 bash -c 'kill -RTMAX $$'", -signal.SIGRTMAX),
        ("60 sh -c 'exit 255'", 255),
        ("60 ''", 127),
        ("60 /", 126),
        ("60 /dev/null/x", 126),
        ("60 setsid sh -c 'exit 7'", 7),  # setsid forks, and exits with 0, in a group's leader
    ],
)
def test_exit_statuses(alike, words, status):
    assert alike(lambda wrapper: run([*wrapper, *shlex.split(words)])[0]) == status


def test_the_environment(alike):
    env = {
        "BASH_FUNC_module%%": "() { :\n}",
        "a.b-c": "caf\udce9\n\n",
        "IFS": "x",
        "PWD": "/elsewhere",
        "OPTIND": "7",
        "name": "*",
        "LARGE": "x" * 120_000,
        "PYTHONHOME": "/nowhere",
        "PYTHONPATH": "/nowhere:",
        "PYTHONINSPECT": "1",
        "PYTHONVERBOSE": "1",
        "PYTHONHASHSEED": "no number",
        "PYTHONIOENCODING": "no encoding",
        "PYTHONMALLOC": "no allocator",
        "PYTHONSTARTUP": "/nowhere",
        "PYTHONWARNINGS": "no filter",
        **dict.fromkeys(launch_environment({}, Path()), "the user's own"),
    }
    status, out, _ = alike(lambda wrapper: run([*wrapper, "60", "env", "-0"], env=env))
    assert (status, out.count(b"\0")) == (0, len(env))


def test_the_targets_python_settings_do_not_change_the_diagnosis(installed, tmp_path):
    for name in ("argparse", "msgspec", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the target has its own')")
    env = {**os.environ, "PYTHONPATH": str(tmp_path), "PYTHONHOME": "/no", "PYTHONINSPECT": "1"}
    target = python(DEADLOCK, "tangle()")
    status, _, said = run([*installed, target[0], "-E", *target[1:]], env=env)
    assert (status, b"lock-inversion (proven)" in said) == (124, True)


def test_a_pythonpath_that_leads_to_hangdoc_is_followed(installed, tmp_path):
    (tmp_path / "hangdoc").mkdir()
    (tmp_path / "hangdoc/__init__.py").write_text("print('this copy'); exit()")
    assert run(installed, env={"PYTHONPATH": f"/no:{tmp_path}"})[1] == b"this copy\n"


def test_pythoninspect_opens_no_prompt_without_the_launcher():
    argv = [*HANGDOC, "exec", "sh", "-c", "exit $PYTHONINSPECT"]
    assert run(argv, env={**os.environ, "PYTHONINSPECT": "3"}) == (3, b"", b"")


def test_pythonunbuffered_cuts_no_output_short_without_the_launcher():
    """A stop ends a write to a full pipe early, as gVisor does by itself."""
    long_words = ["x" * 100_000] * 3
    argv = [*HANGDOC, "exec", "--json", "-", "--", "true", *long_words]
    with running(argv, env={**os.environ, "PYTHONUNBUFFERED": "1"}) as process:
        assert select.select([process.stdout], [], [], DEADLINE_S)[0]
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        process.send_signal(signal.SIGCONT)
        assert json.load(process.stdout)["results"][0]["command"][1:] == long_words


@pytest.mark.parametrize(
    "limits", ["-S -n 16 -v 30000 -u 9999 -s 128 -f 0 -t 9", "-n 24 -v 100000 -s 256 -f 0"]
)
def test_limits_umask_and_priority(alike, limits):
    probe = "cat /proc/self/limits; umask; nice; pwd; sleep 0.5"
    script = f'ulimit {limits}; umask 27; nice "$@" 60 sh -c "{probe}"'
    assert alike(lambda wrapper: shell(script, wrapper)[:2])[0] == 0


@pytest.mark.parametrize("limit", ["-n 20", "-v 50000", "-s 128", "-f 0"])
def test_a_budget_holds_under_a_low_limit(alike, limit):
    def observe(wrapper):
        status, _, said = shell(f'ulimit {limit}; "$@" 0.2 sleep 600', wrapper)
        return status, b"Traceback" in said

    assert alike(observe) == (124, False)


@contextmanager
def command_and_child(wrapper):
    """A command and its child, under a wrapper that leads a group but not a session."""
    script = "sleep 600 & echo $$ $!; wait"
    argv = [*wrapper, "600", "sh", "-c", script]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, preexec_fn=os.setpgrp) as process:
        try:
            yield process, [int(word) for word in process.stdout.readline().split()]
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)


def wait_for_state(pid, state):
    """Only a parent is told of a stop."""
    for _ in range(100 * DEADLINE_S):
        if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == state:
            return True
        select.select([], [], [], 0.01)
    return False


def test_a_suspended_job_stops_and_continues_whole(alike):
    def observe(wrapper):
        with command_and_child(wrapper) as (process, pids):
            os.killpg(process.pid, signal.SIGTSTP)
            stopped = [wait_for_state(pid, "T") for pid in (process.pid, *pids)]
            os.killpg(process.pid, signal.SIGCONT)
            return stopped + [wait_for_state(pid, "S") for pid in pids]

    assert all(alike(observe))


HELD_AFTER_THE_START = """
import threading
from hangdoc.cli import main
from hangdoc.watchdog.output import Output

Output.release_streams = lambda self: threading.Event().wait()
main()
"""


def test_a_stop_reaches_a_command_that_has_only_just_started():
    with command_and_child([*python(HELD_AFTER_THE_START), "exec"]) as (process, pids):
        try:
            os.killpg(process.pid, signal.SIGTSTP)
            assert all(wait_for_state(pid, "T") for pid in (process.pid, *pids))
        finally:
            process.kill()


def test_term_ends_a_stopped_command_and_its_children(alike):
    def observe(wrapper):
        with command_and_child(wrapper) as (process, pids):
            os.kill(pids[0], signal.SIGSTOP)
            wait_for_state(pids[0], "T")
            process.terminate()
            return process.wait(DEADLINE_S) % 128 in (15, -15 % 128), [ends(pid) for pid in pids]

    assert alike(observe) == (True, [True, True])


class Terminal:
    def __init__(self, keyboard):
        self._keyboard, self._unread = keyboard, b""

    def type(self, text):
        os.write(self._keyboard, text.encode())

    def expect(self, pattern):
        while not (found := re.search(pattern.encode(), self._unread)):
            assert select.select([self._keyboard], [], [], 30)[0], self._unread
            self._unread += os.read(self._keyboard, 4096)
        self._unread = self._unread[found.end() :]
        return found


@contextmanager
def typed_at_a_shell(script, wrapper, as_script=True):
    """An interactive bash on a terminal, running `script`, in which `"$@"` is the wrapper."""
    Path("script").write_text(script)
    keyboard, device = os.openpty()
    with running(
        ["bash", "--norc", "--noediting", "-i"],
        env={**os.environ, "HISTFILE": "", "PS1": "$ "},
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        **dict.fromkeys(("stdin", "stdout", "stderr"), device),
    ):
        os.close(device)
        terminal = Terminal(keyboard)
        terminal.type(f"{'sh' if as_script else '.'} ./script {shlex.join(wrapper)}\n")
        try:
            yield terminal
        finally:
            os.close(keyboard)


def test_a_command_that_signals_its_group_spares_the_script_that_called_it(alike):
    def observe(wrapper):
        with typed_at_a_shell('"$@" 60 sh -c "kill 0"; echo status $?', wrapper) as terminal:
            return terminal.expect(r"status (\d+)\s")[1]

    assert alike(observe) == b"143"


@pytest.mark.parametrize("as_script", [False, True])
def test_term_reaches_the_children_on_a_terminal(alike, as_script):
    script = (
        """sh -c 'echo wrapper $$; exec "$@"' sh "$@" 600 sh -c 'sleep 600 & echo child $!; wait'"""
    )

    def observe(wrapper):
        with typed_at_a_shell(script, wrapper, as_script) as terminal:
            pid, child = (int(terminal.expect(rf"{w} (\d+)\s")[1]) for w in ("wrapper", "child"))
            os.kill(pid, signal.SIGTERM)
            return ends(child, 30)

    assert alike(observe)


# Under timeout a script's command gets neither the terminal's input nor its keys.


@pytest.mark.parametrize("flags", ["", "--catch-crash"])
def test_a_scripts_command_borrows_the_terminal_and_can_be_suspended(installed, flags):
    command = "read a; echo got $a; read a; echo got $a"
    script = f"\"$@\" {flags} sh -c '{command}'; read a; echo script got $a"
    with typed_at_a_shell(script, installed) as terminal:
        terminal.type("one\n")
        terminal.expect("got one")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("fg\ntwo\nthree\n")
        terminal.expect("got two")
        terminal.expect("script got three")


@pytest.mark.parametrize("first", ["", "read a;"])
def test_ctrl_c_ends_a_script_and_its_command(installed, first):
    script = f"\"$@\" sh -c '{first} echo pid $$; exec sleep 600'; exit 0"
    with typed_at_a_shell(script, installed) as terminal:
        terminal.type("line\n")
        pid = terminal.expect(r"pid (\d+)\s")[1]
        terminal.type("\x03")
        assert ends(pid, 30)
        terminal.type("echo status $?\n")
        assert terminal.expect(r"status (\d+)\s")[1] == b"130"


@pytest.mark.runtimes  # it needs the package index
@pytest.mark.timeout(900)
@pytest.mark.parametrize("flags", [[], ["--editable"]])
def test_pip_installs_the_launcher(flags, tmp_path):
    venv = tmp_path / "a venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run(
        [venv / "bin/python", "-m", "pip", "install", "-q", *flags, CHECKOUT], check=True
    )
    argv = [venv / "bin/hangdoc", "exec", "printenv", "PYTHONHOME"]
    assert run(argv, env={"PYTHONHOME": "/nowhere"}) == (0, b"/nowhere\n", b"")
