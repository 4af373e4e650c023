"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def option(panel: str, metavar: str, text: str, *names: str, default: str | bool = True) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=default, rich_help_panel=panel)


File = Annotated[Path, Argument(metavar="FILE", help="A CSV, TSV or ARFF file; may be .gz.")]
Names = list[str] | None

Categorical = Annotated[Names, option("Columns", "COL", "Take as categories; may be repeated.")]
Numeric = Annotated[Names, option("Columns", "COL", "Take as numbers; may be repeated.")]
Ignore = Annotated[Names, option("Columns", "COL", "Leave out; may be repeated.")]

Seed = Annotated[int, option("Method", "S", "Seeds everything that is random.")]
Device = Annotated[str, option("Method", "D", "auto, cpu, cuda or cuda:N.")]

Output = Annotated[
    Path | None, option("Output", "OUT", "Write the rows with their clusters.", "-o", "--output")
]
Plot = Annotated[Path | None, option("Output", "PNG", "Draw the clusters: .png, .svg or .pdf.")]
AsJson = Annotated[
    bool, Option("--json", help="Print the summary as JSON.", rich_help_panel="Output")
]
