import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import slc
from slc.analysis.criteria import criteria_from
from slc.cli import main
from slc.runs.printing import SPELL_OUT
from tests.short_runs import short_run


@pytest.fixture
def asked(monkeypatch):
    def ask(*arguments):
        calls = []
        monkeypatch.setattr(slc, "run", lambda algo, **keywords: calls.append((algo, keywords)))
        result = CliRunner().invoke(main, ["train", *arguments])
        return calls[0] if calls else result.output

    return ask


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ('{"length": 5e-1}', {"length": 0.5}),
        ("{n: 010, at: 1:30, m: int(1e3)}", {"n": 10, "at": "1:30", "m": 1000}),
        ('{"id":"010", "f": "a b", k: [1e0, "x"]}', {"id": "010", "f": "a b", "k": [1.0, "x"]}),
        ("{wind: None}", {"wind": None}),
    ],
)
def test_a_mapping_is_read_as_in_a_file(asked, text, meant):
    assert repr(asked("--env-kwargs", text)[1]["env_kwargs"]) == repr(meant)


@pytest.mark.parametrize("text", ["{g:3.7}", "{g=3.7}", "{g: 9,81}", "{g: 1"])
def test_a_mapping_that_could_be_misread_names_its_flag(asked, text):
    assert "env_kwargs" in asked("--env-kwargs", text)


@pytest.mark.parametrize("number", ["12,500", "10.000", "12 500", "1.000.000", "12'500"])
def test_separators_in_a_number_are_not_guessed(number):
    output = CliRunner().invoke(main, ["train", "--steps", number]).output
    assert "Bad steps" in output
    assert "ambiguous" in output


@pytest.mark.parametrize(
    ("line", "algo", "quiet"),
    [
        ("--quiet sac", "sac", "true"),
        ("sac --quiet", "sac", "true"),
        ("--quiet False sac", "sac", "False"),
        ("--use_tensorboard --quiet=no", "latc", "no"),
    ],
)
def test_a_switch_takes_only_a_truth_value(asked, line, algo, quiet):
    name, keywords = asked(*line.split())
    assert (name, keywords["quiet"]) == (algo, quiet)


def test_none_switches_a_setting_off(asked):
    assert asked("ppo", "--max-grad-norm", "none")[1]["max_grad_norm"] is None


def test_a_run_prints_from_python_whatever_its_folder_is_called(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "cp1252"))
    short_run(out="α", quiet=False)
    assert b"Run folder: alpha" in shown.getvalue()


def test_greek_is_spelled_out_where_the_output_cannot_hold_it():
    assert "α₃ ≤ Φ, ±1 é".encode("cp1252", SPELL_OUT).decode("cp1252") == "alpha3 <= Phi, ±1 é"
    short_run(out="run", max_ep_len=10, core=None)
    env = os.environ | {"PYTHONPATH": str(Path(slc.__file__).parents[1])}
    for line, word in (("train --help", b"Learn alpha."), ("check run --episodes 2", b"alpha3")):
        command = [sys.executable, "-m", "slc", *line.split()]
        done = subprocess.run(
            command, capture_output=True, env=env | {"PYTHONIOENCODING": "cp1252"}
        )
        assert (done.stderr, word in done.stdout) == (b"", True)


def test_repeated_mappings_are_merged_and_other_repeats_are_refused(asked):
    twice = "--env-kwargs", "{a: 1}", "--env_kwargs={b: [2, 3]}", "--seed", "1", "--seed", "1"
    assert asked(*twice)[1]["env_kwargs"] == {"a": 1, "b": [2, 3]}
    assert "Duplicate key a" in asked("--env-kwargs", "{a: 1}", "--env-kwargs", "{a: 2}")
    assert "--seed is given more than once" in asked("--seed", "1", "--seed", "2")
    assert "--quiet is given more than once" in asked("--quiet", "--quiet", "false")


@pytest.mark.parametrize(
    ("texts", "meant"),
    [
        (["pos=0.1", "vel=99"], "{'pos': 0.1, 'vel': 99.0} 0.05"),
        (["5", "{vel: 99}"], "{'each': 5.0, 'vel': 99.0} 0.05"),
        (["pos=0.1", "pos=99"], "pos has two limits"),
        (["0.1", "99"], "more than once"),
        (["pos=0.1 vel=99"], "put a comma between"),
    ],
)
def test_no_limit_on_a_signal_is_dropped(monkeypatch, texts, meant):
    def read(_, episodes, seed, **keywords):
        criteria = criteria_from(keywords)
        return f"{criteria.settling_time} {criteria.max_failure_rate}"

    monkeypatch.setattr(slc, "report", read)
    flags = [f"--settling-time={text}" for text in texts]
    assert (
        meant in CliRunner().invoke(main, ["report", "r", "--max-failure-rate=5%", *flags]).output
    )
