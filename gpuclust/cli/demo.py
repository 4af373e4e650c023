"""`gpuclust demo`."""

import warnings
from importlib.resources import as_file, files

from gpuclust.cli.job import Device, Output, Plot, run
from gpuclust.cli.terminal import plain_messages, say
from gpuclust.table.options import Options


def demo(device: Device = "auto", output: Output = None, plot: Plot = None) -> None:
    """Cluster 344 penguins by their measurements, and compare with their species."""
    with plain_messages(), as_file(files("gpuclust.cli") / "penguins.csv") as penguins:
        # Two penguins were not measured. The summary counts their blanks.
        warnings.filterwarnings("ignore", message=".*blank in every clustered column")
        options = Options(n_clusters=3, label="species", ignore=("year",), device=device)
        run(penguins, options, output, plot)
        say()
        say("Data: Palmer penguins (CC0), by Allison Horst, Alison Hill and Kristen Gorman;")
        say("collected by Kristen Gorman and the Palmer Station LTER, Antarctica.")
        say()
        say("On a file of your own:")
        say("  gpuclust cluster FILE.csv -k 3 -o clusters.csv --plot clusters.png", style="bold")
