"""Arguments and output that `rank` and `study` share."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any


def comma_list(text: str) -> list[str]:
    return [value.strip() for value in text.strip("[]").split(",")]


def given_path(text: str) -> Path:
    """A blank, as from an unset shell variable, would mean the working folder."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is blank")
    return Path(text)


def add_vote_options(parser: argparse.ArgumentParser) -> None:
    """The flags for the fields of `VoteColumns`, and for a joined file."""
    parser.add_argument(
        "--where",
        action="append",
        metavar="COLUMN=VALUE",
        help="read only the rows with this value; repeat it for more columns or values",
    )
    group = parser.add_argument_group("columns, where they aren't recognised")
    for flag, purpose in {
        "--first": "the arm shown first",
        "--second": "the arm shown second",
        "--winner": "the winning side, arm or number; several, as A,B, are averaged",
        "--loser": "the losing arm, where --winner names the winning one",
        "--first-score": "the first arm's score, in place of --winner",
        "--second-score": "the second arm's score",
        "--weight": "how many votes a row stands for, or 'none'",
    }.items():
        group.add_argument(flag, metavar="COLUMN", help=purpose)
    group.add_argument(
        "--outcomes",
        type=comma_list,
        metavar="FIRST,SECOND[,TIE]",
        help="the winner column's values for each result, or 'names' if they are arms",
    )
    direction = group.add_mutually_exclusive_group()
    for word in ("lower", "higher"):
        direction.add_argument(
            f"--{word}-is-better",
            action="store_const",
            const=word == "lower",
            dest="lower_is_better",
            help=f"the {word} score wins",
        )
    group.add_argument("--join", metavar="FILE", help="a second file, with more columns by id")
    group.add_argument(
        "--join-on",
        type=comma_list,
        metavar="ID[,ID]",
        help="the id column, or its name in the log and its name in the second file",
    )


def add_correction_options(parser: argparse.ArgumentParser) -> Any:
    """The flags for votes that aren't independent or fair. Returns their group."""
    group = parser.add_argument_group("votes that aren't independent or fair")
    group.add_argument(
        "--cluster",
        action="append",
        metavar="COLUMN[,COLUMN]",
        help="more columns whose votes aren't independent, beside prompts and raters",
    )
    group.add_argument(
        "--control",
        action="append",
        metavar="side|A:B",
        help="also take out the effect of two columns of amounts or texts, or of the side",
    )
    group.add_argument("--rater", metavar="COLUMN", help="find careless and reversed raters")
    return group


def printable(line: str) -> str:
    """Escapes for the control characters in a name, and for those that the terminal lacks."""
    line = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], line)
    encoding = sys.stdout.encoding or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)
