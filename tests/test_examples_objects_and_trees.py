"""The examples of segmentation, dendrograms and edit distances run, and print what they should."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread, imsave
from scipy.cluster import hierarchy


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def lines(name, *arguments):
        script = Path(__file__).parents[1] / "examples" / f"{name}.py"
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [str(part) for part in (script, *arguments)])
        runpy.run_path(str(script))
        return capsys.readouterr().out.splitlines()

    return lines


def test_colour_segmentation(run, tmp_path):
    colours = np.random.default_rng(0).integers(256, size=(11, 3), dtype=np.uint8)
    imsave(tmp_path / "stripes.png", np.tile(colours, (20, 3, 1)))
    expected = {f"#{red:02x}{green:02x}{blue:02x}   9.1%" for red, green, blue in colours}
    assert set(run("colour_segmentation", "stripes.png")[:-1]) == expected
    assert len(run("colour_segmentation")) == 12
    assert imread(tmp_path / "segments.png").std() > 0.1


def test_geyser_dendrograms(run, data_dir, tmp_path):
    path = (data_dir / "classic" / "faithful.csv").resolve()
    table = pd.read_csv(path)
    for method, line in zip(["single", "ward"], run("geyser_dendrograms", path), strict=False):
        labels = hierarchy.fcluster(hierarchy.linkage(table / table.std(), method), 2, "maxclust")
        first = np.sum(labels == labels[0])
        assert line.startswith(f"{method}: clusters of {first} and {272 - first} eruptions")
    assert imread(tmp_path / "geyser.png").std() > 0.05


def test_misspelt_names(run):
    lines = run("misspelt_names")
    cities = {line.split(":")[0] for line in lines[:-2]}
    assert cities == {"Albuquerque", "Cincinnati", "Edinburgh", "Ljubljana", "Reykjavik"}
    assert all(name[0] == line[0] for line in lines[:-2] for name in line.split()[1:])
    assert lines[-2:] == ["Edinboro -> Edinburgh", "Sinsinnati -> Cincinnati"]
