"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def option(panel: str, metavar: str, text: str, *names: str, default: str | bool = True) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=default, rich_help_panel=panel)


_FORMATS = (
    "CSV, TSV, JSON Lines or ARFF (may be .gz), Parquet (may be a folder), Excel, SPSS, Stata, "
    "SAS or .npy; - is standard input."
)
File = Annotated[Path, Argument(metavar="FILE", help=_FORMATS)]
Names = list[str] | None

Encoding = Annotated[str, option("Reading", "NAME", "Of a text file, such as cp1252.")]
Sheet = Annotated[str | None, option("Reading", "NAME", "Of a workbook.", default="the largest")]
Header = Annotated[int | None, option("Reading", "LINE", "Where the names are; 0 if nowhere.")]
Decimal = Annotated[str | None, option("Reading", "MARK", "The decimal mark, . or ,")]
SkipLine = Annotated[
    list[int] | None, option("Reading", "N", "A line that is no data; may be repeated.")
]
Scheduler = Annotated[
    str | None,
    option("Reading", "ADDRESS", "Of a Dask cluster whose workers can read the Parquet."),
]

Categorical = Annotated[Names, option("Columns", "COL", "Take as categories; may be repeated.")]
Numeric = Annotated[Names, option("Columns", "COL", "Take as numbers; may be repeated.")]
Ignore = Annotated[Names, option("Columns", "COL", "Leave out; may be repeated.")]

Seed = Annotated[int, option("Method", "S", "Seeds the starts and the samples.")]
Device = Annotated[str, option("Method", "D", "auto, cpu, cuda or cuda:N.")]

Output = Annotated[
    Path | None,
    option(
        "Output",
        "OUT",
        "Write the rows with their clusters: .csv, .tsv, .parquet or .xlsx.",
        "-o",
        "--output",
    ),
]
Plot = Annotated[Path | None, option("Output", "PNG", "Draw the clusters: .png, .svg or .pdf.")]
Report = Annotated[Path | None, option("Output", "HTML", "Write one page with every picture.")]
Save = Annotated[Path | None, option("Output", "MODEL", "Keep the model, for gpuclust predict.")]
AsJson = Annotated[
    bool, Option("--json", help="Print the summary as JSON.", rich_help_panel="Output")
]
