"""The hooks that run in every pytest process: they name each phase and fail a hung one."""

import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from hangdoc.pytest_plugin.journal import INTERRUPT, VERDICT_FILE, Journal, birth_mark, now
from hangdoc.pytest_plugin.link import Link
from hangdoc.pytest_plugin.recorder import TOP_JOURNAL, Recorder, junit_path


class Phases:
    def __init__(self, config: pytest.Config) -> None:
        self._link = Link()
        self._top_journal = self._link.journal
        self._timeouts = config.pluginmanager.get_plugin("timeout") or sys.modules.get(
            "pytest_timeout"
        )
        self._budget_s = _general_budget(config) if self._timeouts else None
        self._deadline: float | None = None
        self._func_only = False
        self._verdict: str | None = None  # of the running test, until a report carries it
        self._may_raise = False
        self._collectors: list[str] = []
        self._debugging = self._ignores_debuggers = False
        self._handler_before: Any = None
        config.add_cleanup(self._finish)
        if junit := getattr(config.known_args_namespace, "xmlpath", None):
            self._link.journal.append("junit", junit_path(junit))
        self._begin("start-up", self._budget_s)

    def pytest_configure(self, config: pytest.Config) -> None:
        if worker := getattr(config, "workerinput", None):
            # A worker on another host cannot reach the journal; its watcher then prints.
            top = Path(worker.get(TOP_JOURNAL) or "")
            if top.is_file():
                self._top_journal = Journal(top)
            self._link.journal.append("worker", worker["workerid"], str(self._top_journal.path))
        else:
            config.pluginmanager.register(Recorder(config, self._link.journal))
        if threading.current_thread() is threading.main_thread():
            self._handler_before = signal.signal(INTERRUPT, self._on_verdict)
            self._link.journal.append("interruptible")

    def pytest_report_header(self) -> str:
        hint = "" if self._timeouts else " for proven knots; budgets need pytest-timeout"
        return f"hangdoc: watching{hint}"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> Iterator[None]:
        self._begin(None)  # xdist starts its workers now, and each has a watcher of its own
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Iterator[None]:
        self._collectors.append(collector.nodeid or "collection")
        self._begin(self._collectors[-1], self._budget_s, can_fail=True)
        self._may_raise = True
        yield
        self._collectors.pop()
        self._may_raise, self._verdict = bool(self._collectors), None
        self._begin(self._collectors[-1] if self._collectors else None, self._budget_s, True)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        self._verdict = self._deadline = None
        self._begin(item.nodeid, can_fail=True)
        yield
        self._ignores_debuggers = False
        self._link.begin(None)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        self._may_raise = True
        yield
        self._may_raise = False

    pytest_runtest_call = pytest_runtest_teardown = pytest_runtest_setup

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        yield
        if fixturedef.scope != "function":
            self._link.journal.append("spare", birth_mark())  # later tests need its servers

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Iterator[None]:
        """A hung test fails even if it swallowed the interruption, or ended just before it."""
        outcome: Any = yield
        report = outcome.get_result()
        verdict, self._verdict = self._verdict, None
        if self._deadline and call.when == "call" and report.passed and now() > self._deadline:
            verdict = verdict or "hangdoc: the test ended by itself, but past its budget"
        if verdict and not self._is_debugging():
            self._deadline = None
            if not report.failed:
                report.outcome, report.longrepr = "failed", verdict
                vars(report).pop("wasxfail", None)
            elif verdict not in str(call.excinfo and call.excinfo.value):
                report.longrepr = f"{verdict}\n\n{report.longreprtext}"

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool:
        """True keeps pytest-timeout from setting a timer of its own."""
        if getattr(settings, "disable_debugger_detection", False) and self._is_debugging():
            self._ignores_debuggers = True
            self._begin(item.nodeid, can_fail=True)
        self._func_only = settings.func_only
        self._deadline = now() + settings.timeout
        self._link.set_budget(settings.timeout)
        return True

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> bool:
        """It also cancels at any failure, which would leave the teardown with no budget."""
        if self._func_only:
            self._func_only = False
            self._link.set_budget(None)
        return True

    def pytest_enter_pdb(self) -> None:
        self._debugging = True
        self._link.begin(None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Iterator[None]:
        # Reports and coverage may take their time, so only a proven knot ends this phase.
        distributes = session.config.pluginmanager.has_plugin("dsession")
        self._begin(None if distributes else "session finish")
        yield

    def _finish(self) -> None:
        self._link.begin(None)
        if self._handler_before is not None:
            # Not the default action: a signal that is on its way would kill the process.
            signal.signal(INTERRUPT, self._handler_before or signal.SIG_IGN)
        if not self._is_debugging():
            self._link.watch_exit(self._budget_s)

    def _begin(
        self, name: str | None, budget_s: float | None = None, can_fail: bool = False
    ) -> None:
        self._link.begin(None if self._is_debugging() else name, budget_s, can_fail=can_fail)

    def _is_debugging(self) -> bool:
        detect = getattr(self._timeouts, "is_debugging", lambda: "pydevd" in sys.modules)
        return not self._ignores_debuggers and (self._debugging or bool(detect()))

    def _on_verdict(self, *_: object) -> None:
        __tracebackhide__ = True
        try:
            serial, text, event = json.loads((self._link.folder / VERDICT_FILE).read_bytes())
        except (OSError, ValueError):
            return
        if self._is_debugging():
            self._link.begin(None)
        elif serial == self._link.serial:
            self._top_journal.append(*event)
            self._link.journal.append("accepted")
            self._verdict = text
            if self._may_raise:
                pytest.fail(text, pytrace=False)


def _general_budget(config: pytest.Config) -> float | None:
    """pytest-timeout's, which it does not itself work out until after conftest.py is imported."""
    flag = getattr(config.known_args_namespace, "timeout", None)
    with suppress(ValueError):  # pytest-timeout reports a bad value
        given = (
            os.environ.get("PYTEST_TIMEOUT") or config.getini("timeout") if flag is None else flag
        )
        return max(float(given), 0.0) or None
    return None
