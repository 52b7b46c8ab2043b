"""`hangdoc doctor`: what works on this machine, and the command that fixes what does not."""

import argparse
import sys

from hangdoc.doctor import State, examine
from hangdoc.report.terminal import print_lines
from hangdoc.report.text import Line, Role

_ROLES: dict[State, Role] = {"ok": "plain", "missing": "warning", "broken": "bad"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 1 if something is broken; what is only missing is optional."


def main(arguments: argparse.Namespace) -> int:
    broken = False
    for finding in examine():
        lines = [
            Line(f"{finding.state:8}{finding.subject}: {finding.detail}", _ROLES[finding.state])
        ]
        if finding.fix:
            lines.append(Line(f"{'':8}Fix: {finding.fix}", "fix"))
        print_lines(lines, sys.stdout)
        broken |= finding.state == "broken"
    return int(broken)
