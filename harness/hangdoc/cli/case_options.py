"""Options of the commands that work on reproducers."""

import argparse
from pathlib import Path


def add_cases_argument(parser: argparse.ArgumentParser, otherwise: str) -> None:
    parser.add_argument(
        "--cases",
        metavar="DIR",
        type=Path,
        help="the folder of your own reproducers (default: `cases` under [tool.hangdoc] in "
        f"pyproject.toml, or else {otherwise})",
    )


def add_backends_argument(parser: argparse.ArgumentParser, option: str, purpose: str) -> None:
    parser.add_argument(
        option,
        metavar="BACKEND",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        help=f"{purpose}; may be repeated",
    )
