"""The report, and the commands check and report."""

import base64
import json
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner

import slc
from slc.cli import main
from tests.analysis.loops import Halving, linear
from tests.short_runs import short_run

SMALL = {"episodes": 5, "points": 2, "sweep_episodes": 1, "proof_seconds": 0}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.rows, self.in_cell = [], "", [], False
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self.in_cell:
            self.rows[-1][-1] += data


def command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_runs_stand_side_by_side_in_one_self_contained_page():
    hostile = "<u>a$^$"
    first = short_run(out=hostile, exp_name="<script>x</script>")
    second = short_run("ppo", env="slc/CartPoleCost-v1", out="b")
    page = Page(slc.report([first, second.dir], steps=100, **SMALL))

    for run in (first, second):
        for reason in slc.check_stability(run.agent, episodes=5, steps=100).reasons:
            assert reason in page.text
    assert hostile in page.text
    assert "<script>x</script>" in page.text
    assert not {"script", "u"} & {tag for tag, _ in page.tags}
    assert str(Path.cwd()) not in page.text

    links = [value for _, attrs in page.tags for k, value in attrs.items() if k in ("src", "href")]
    assert all(link.startswith("data:") for link in links)
    images = [attrs for tag, attrs in page.tags if tag == "img"]
    for image in images:
        assert (
            ElementTree.fromstring(base64.b64decode(image["src"].split(",")[1])).tag[-3:] == "svg"
        )
    shown = [image["alt"] for image in images]
    assert shown.count("critic L") == 1
    assert "torque [N m]" in shown
    assert "Most starts end badly" in page.text  # the LQR cannot swing a pendulum up
    for both in ("θ [rad]", "Cost", "Bode plot"):
        assert shown.count(both) == 2
    assert sum("attracted" in alt for alt in shown) == 2


def tank():
    return slc.Plant(
        lambda x, u, drain, leak, gain: gain * u - drain * (x - 2) - leak,
        parameters={"drain": 0.5, "leak": 0.0, "gain": 1.0},
        states=["<i>level [m]"],
        inputs=["flow [m³/s]"],
        dt=0.1,
        max_steps=60,
        action_bounds=(-9, 9),
        start_bounds=([1], [3]),
        limits=(0, 4),
        equilibrium=[2],
        Q=7,
        R=1,
    )


def test_a_function_gets_a_report_beside_the_lqr_that_says_what_was_examined():
    def proportional(level):
        return 4 * (2 - level)

    page = Page(slc.report(proportional, env=tank, **SMALL | {"episodes": 60}))
    rows, shown = page.rows, [attrs["alt"] for tag, attrs in page.tags if tag == "img"]
    assert [row[:2] for row in rows[1:3]] == [
        ["proportional", "Stable"],
        ["The plant's LQR", "Stable"],
    ]
    assert rows[1][5] == f"{slc.margins(proportional, tank).phase:.1f}°"
    assert float(rows[1][-1]) > float(rows[2][-1])
    assert ["<i>level [m]", "2", "1 to 3", "0 to 4"] in rows
    assert ["Sample time", "0.1 s"] in rows
    for fact in (
        "drain = 0.5",
        "d(<i>level)/dt",
        "Q = diag(7)",
        "could not be run: Parameter leak",
    ):
        assert fact in page.text
    # From a corner, the error of 1 shrinks by (4 + 0.5) (1 - exp(-0.05)) / 0.5 in the first step.
    assert ["<i>level [m]", "1", "3", "0 to 4", "", ""] in rows
    assert ["flow [m³/s]", "-4", "4", "-9 to 9", "17.56", "0.0%"] in rows
    assert {"Parameter drain", "Parameter gain", "Impulse [m³/s]", "Delay, steps"} <= set(shown)
    assert len(shown) == len(set(shown))


def test_the_report_names_the_controller_as_its_c_does_and_proves_it():
    lqr = tank().lqr()
    page = Page(slc.report(lqr, **SMALL | {"proof_seconds": 20}))
    digest = dict(row for row in page.rows if len(row) == 2)["Controller's hash"]
    assert f"hash: {digest}" in lqr.export("lqr.c").with_suffix(".h").read_text(encoding="utf-8")
    assert page.rows[1][3] == "100%"
    assert f"a theorem about controller {digest}" in page.text


def test_a_failing_start_that_only_the_grid_finds_overturns_the_verdict():
    trap = slc.region_of_attraction(tank().lqr(), points=5).states[3]

    def flawed(level):
        return 9.0 + 0 * level if level > 3.1 or abs(level - trap) < 1e-9 else 4 * (2 - level)

    assert slc.check_stability(flawed, tank, episodes=60).stable
    page = Page(slc.report(flawed, env=tank, **SMALL | {"episodes": 60, "points": 5}))
    assert page.rows[1][:3] == ["flawed", "Not stable", "0 of 60"]
    assert f"level = {trap[0]:.4g} m" in page.text


def test_a_page_of_the_users_is_not_replaced():
    Path("report.html").write_text("<p>My notes</p>")
    with pytest.raises(slc.SlcError, match="left alone"):
        slc.report(tank().lqr(), **SMALL)


def test_what_cannot_be_measured_is_explained():
    def plant():
        return Halving(sign=1)

    run = short_run("sac", env=plant, steps=1)
    page = Page(slc.report(run.dir, env=plant, **SMALL))
    assert "Not shown" in page.text
    assert "does not know the states" in page.text
    assert "Not measured. The cost was negative" in page.text
    assert (run.dir / "report.html").is_file()
    page = Page(slc.report(run, env=Halving, bounds=(-1, 1), **SMALL))
    assert "ignores reset(options" in page.text


@pytest.fixture
def deaf_plant():
    """A registered plant that is stable under any policy."""
    make = linear(0.5, action_bounds=(0, 0))
    gym.register("Deaf-v0", lambda: make())
    yield "Deaf-v0"
    del gym.registry["Deaf-v0"]


def test_check_exits_with_zero_only_if_stable(deaf_plant):
    short_run("sac", env=deaf_plant, out="run", steps=1)
    passed = command("check", "run")
    assert (passed.exit_code, passed.output.splitlines()[0]) == (0, "Stable.")
    assert "Settling time" in passed.output

    result = command("check", "run", "--json", "--episodes", "20")
    data = json.loads(result.stdout, parse_constant=pytest.fail)
    assert (result.exit_code, data["stable"], data["verdict"]) == (3, False, "not shown")
    assert data["closed_loop"]["eigenvalues"][0] == pytest.approx([0.5, 0])
    assert command("check", "run", "--episodes", "20", "--max-failure-rate", "0.2").exit_code == 0


def test_report_command_writes_where_it_is_told(deaf_plant):
    short_run("sac", env=deaf_plant, out="run", steps=1)
    result = command(
        "report", "run", "--out", "new/a.html", "--points", "2", "--proof-seconds", "0"
    )
    assert (result.exit_code, result.output.strip()) == (0, str(Path("new/a.html")))
    assert ("span", {"class": "badge stable"}) in Page("new/a.html").tags


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "nowhere"], "not a run"),
        (["report", "nowhere"], "not a run"),
        (["report", "nowhere", "--out", "config.json"], ".html"),
        (["report", "nowhere", "--confidence", "high"], "confidence"),
    ],
)
def test_mistakes_give_one_message(arguments, message):
    result = command(*arguments)
    assert result.exit_code == 1
    assert message in result.output
    assert not list(Path().iterdir())


def test_a_servos_report_states_what_it_declares_and_shows_true_values():
    def valve():
        return slc.Plant(
            lambda x, u, load: u - x - load,
            **{"dt": 0.1, "max_steps": 60, "Q": 1, "R": 1, "states": ["flow [l/s]"]},
            **{"action_bounds": (-50, 50), "start_bounds": (9, 11), "equilibrium": [10]},
            **{"parameters": {"load": 0.0}, "uncertain": {"load": (-1, 1)}},
            setpoints={"flow": (8, 14)},
            rate_limit=30,
        )

    page = Page(slc.report(valve().lqr(), **SMALL))
    assert ["Setpoints", "flow from 8 to 14 l/s"] in page.rows
    assert ["Uncertain parameters", "load from -1 to 1"] in page.rows
    peaks = next(row for row in page.rows if row[0] == "flow [l/s]" and len(row) == 6)
    assert 7 < float(peaks[1]) <= 8 < 14 <= float(peaks[2]) < 15
    assert "Parameter load: survives from -2 to 2" in page.text


def test_check_replays_the_counterexample_of_a_stored_proof(monkeypatch):
    def trapped(x, u):
        return np.where(abs(x - 0.3) < 1e-6, x, 0.5 * x + 0 * u)

    box = {"action_bounds": (-1, 1), "start_bounds": (-1, 1), "Q": 1, "R": 1, "max_steps": 20}
    plant = slc.Plant(trapped, dt=1, discrete=True, **box)
    monkeypatch.setattr(slc, "load", lambda *_, **__: plant.lqr())
    assert command("check", "run").exit_code == 0
    proof = SimpleNamespace(counterexample=np.array([0.3]))
    monkeypatch.setattr("slc.cli.evidence.stored_proof", lambda _: proof)
    result = command("check", "run", "--json")
    assert result.exit_code == 3
    assert json.loads(result.stdout)["failed_starts"][0]["options"] == {"state": [0.3]}
