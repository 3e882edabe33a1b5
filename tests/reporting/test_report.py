"""The report, and the commands check and report."""

import base64
import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import gymnasium as gym
import pytest
from click.testing import CliRunner

import slc
from slc.cli import main
from tests.analysis.loops import Halving, linear
from tests.short_runs import short_run

SMALL = {"episodes": 5, "points": 2, "sweep_episodes": 1}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_runs_stand_side_by_side_in_one_self_contained_page():
    hostile = "<u>a$^$"
    first = short_run(out=hostile, exp_name="<script>x</script>")
    second = short_run("ppo", env="slc/CartPoleCost-v1", out="b")
    page = Page(slc.report([first, second.dir], **SMALL))

    for run in (first, second):
        for reason in slc.check_stability(run.agent, episodes=5).reasons:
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
    assert {"torque [N m]", "Impulse [N]"} <= set(shown)
    for both in ("θ [rad]", "Cost", "Return", "Delay, steps", "Actuator gain"):
        assert shown.count(both) >= 2
    assert sum("attracted" in alt for alt in shown) == 2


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
        "report", "run", "--out", "new/a.html", "--points", "2", "--sweep-episodes", "1"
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
