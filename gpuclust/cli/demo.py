"""`gpuclust demo`."""

import warnings
from importlib.resources import as_file, files

from gpuclust.cli import flags
from gpuclust.cli.input import Input
from gpuclust.cli.job import Outputs, run
from gpuclust.cli.terminal import plain_messages, say
from gpuclust.table.options import Options


def demo(
    device: flags.Device = "auto",
    output: flags.Output = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
    save: flags.Save = None,
) -> None:
    """Find segments among 344 penguins, beside their species."""
    with plain_messages(), as_file(files("gpuclust.cli") / "penguins.csv") as penguins:
        # Two penguins were not measured. The summary counts their blanks.
        warnings.filterwarnings("ignore", message=".*blank in every clustered column")
        roles = "--label species --describe island --describe sex --ignore year"
        say(f"gpuclust cluster penguins.csv {roles}")
        say()
        options = Options(
            label="species", describe=["island", "sex"], ignore=["year"], device=device, flags=True
        )
        run(Input(penguins), options, Outputs(output, plot, report, save))
        say()
        say("Data: Palmer penguins (CC0), by Allison Horst, Alison Hill and Kristen Gorman;")
        say("collected by Kristen Gorman and the Palmer Station LTER, Antarctica.")
        say()
        say("On a file of your own:")
        say("  gpuclust cluster FILE.csv -o clusters.csv --report report.html", style="bold")
