import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from slc.cli import main
from slc.reporting.curves import curve, plot


def history(steps, values):
    return {"TotalEnvInteracts": np.array(steps, float), "Y": np.array(values, float)}


def write_run(folder, returns, config):
    Path(folder).mkdir(parents=True)
    rows = [f"{i + 1},{100 * (i + 1)},{value},,0.5" for i, value in enumerate(returns)]
    header = "Epoch,TotalEnvInteracts,AverageTestEpRet,AverageEpRet,AverageLossPi"
    Path(folder, "progress.csv").write_text("\n".join([header, *rows]) + "\n")
    Path(folder, "config.json").write_text(json.dumps(config))


@pytest.fixture
def _runs():
    for gamma, seed, returns in ((0.9, 0, [1, 3]), (0.9, 1, [3, 7]), (0.5, 0, [0, 0])):
        settings = {"seed": seed, "gamma": gamma, "hidden_sizes": {"actor": [8]}}
        config = {"algorithm": "lac", "plant_name": "Tank", "settings": settings}
        write_run(f"runs/{gamma}/{seed}", returns, config)


def test_mean_and_spread_count_each_run_only_where_it_has_data():
    line = curve([history([1, 2, 3], [0, np.nan, 4]), history([1, 2], [2, 6])], "Y")
    assert_allclose(line.x, [1, 2, 3])
    assert_allclose(line.mean, [1, 4, 4])
    assert_allclose(line.std, [2**0.5, 8**0.5, 0])


def test_smoothing_looks_only_back():
    assert_allclose(curve([history([1, 2, 3], [0, 2, 10])], "Y", smooth=2).mean, [0, 1, 6])


@pytest.mark.usefixtures("_runs")
def test_seeds_share_a_band_and_labels_name_what_differs():
    (axes,) = plot(["runs", "runs/0.9"]).axes
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    assert labels == ["lac gamma=0.5", "lac gamma=0.9 (2 runs)"]
    assert_allclose(axes.get_lines()[1].get_ydata(), [2, 5])


def test_upstream_runs_are_grouped_and_their_names_stay_text():
    for seed in (0, 1):
        config = {"env": "Cost-v1", "exp_name": r"_a$\b$", "seed": seed, "lr_a": 0.1}
        write_run(f"data/s{seed}", [seed, 1], config)
    (axes,) = plot("data", "losspi", out="a.png").axes
    assert axes.get_legend().get_texts()[0].get_text() == r"_a$\b$ (2 runs)"


@pytest.mark.usefixtures("_runs")
@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("b/a.pdf", b"%PDF")]
)
def test_the_suffix_picks_the_format(name, start):
    assert CliRunner().invoke(main, ["plot", "runs", "--out", name]).exit_code == 0
    assert Path(name).read_bytes().startswith(start)


@pytest.mark.usefixtures("_runs")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("runs -y AverageLosPi", "Did you mean 'AverageLossPi'"),
        ("runs -y AverageEpRet", "is empty"),
        ("runs --out a.gif", ".png, .svg or .pdf"),
        ("nowhere", "no such folder"),
    ],
)
def test_mistakes_get_a_message(arguments, message):
    result = CliRunner().invoke(main, ["plot", *arguments.split()])
    assert result.exit_code == 1
    assert message in result.output
