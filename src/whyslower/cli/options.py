"""The options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from whyslower.cli.gate import CONDITIONS

JsonFile = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Also write the report as JSON.")]
HtmlFile = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Also write the report as one page with charts.")
]
MarkdownFile = Annotated[
    Path | None, typer.Option("--markdown", metavar="FILE", help="Also write a short report to paste in a bug report.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Put the record in this folder instead of .whyslower.")]
Log = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Take the pace from this log, where the program's loops cannot be seen."),
]
Pattern = Annotated[
    str | None,
    typer.Option(
        metavar="REGEX",
        help="For a log that is misread. Name groups step or epoch, and duration, elapsed, timestamp or rate.",
    ),
]
StallAfter = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION", help="Report a stall after this long with no progress. The default adapts, from 30s up."
    ),
]


def _complete_conditions(incomplete: str) -> list[str]:
    *chosen, _ = incomplete.split(",")
    return [",".join([*chosen, condition]) for condition in CONDITIONS if condition not in chosen]


FailOn = Annotated[
    list[str] | None,
    typer.Option(
        metavar="WHAT",
        help="End with status 3 on any of slowing,problem,stalled. The machine's noise never counts.",
        autocompletion=_complete_conditions,
    ),
]
