"""The manual is true: its examples run, its links lead somewhere, and its settings are current.

A page's python and bash blocks run in order, in one folder and one namespace. On the line before a
block, `<!-- file: NAME -->` writes it to that file instead, and `<!-- not run -->` skips it.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple
from unittest import mock
from urllib.parse import unquote

import gymnasium as gym
import pytest
from click.testing import CliRunner

from slc.api.trainer import Trainer
from slc.cli import main
from slc.cli.evidence import NOT_STABLE_EXIT
from slc.experiments.task import carry_out, packed
from slc.registry import REGISTRY
from slc.training.loop import Loop

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(
    r"^(?: *<!-- (?P<note>[^\n]*?) -->\n+)? *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
UPDATES_PER_BLOCK = 5


class Block(NamedTuple):
    note: str
    language: str
    code: str
    lines_before: int


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    text = read(page)
    return [
        Block(
            found["note"] or "",
            found["language"],
            textwrap.dedent(found["code"]),
            text.count("\n", 0, found.start("code")),
        )
        for found in FENCED.finditer(text)
    ]


def prose(page):
    return FENCED.sub("", read(page))


def anchors(page):
    """As GitHub makes them from headings, with a number after each repeat."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    slugs = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*slugs, *(f"{slug}-{n}" for slug in slugs for n in range(1, slugs.count(slug)))}


@pytest.fixture
def short_training(monkeypatch):
    """Runs keep the page's settings, but take few updates, and end after one epoch with some."""
    train, run_block = Trainer.train, Loop.run_block

    def until_updated(self, callbacks, **keywords):
        callbacks = [*callbacks, lambda metrics, agent: self.loop.counters.learned_at > 0]
        return train(self, callbacks, **keywords)

    def few_updates(self, batches):
        return run_block(self, {name: rows[:UPDATES_PER_BLOCK] for name, rows in batches.items()})

    def in_this_process(runs, count):
        return ((run, carry_out(packed(run), run.dir)) for run in runs)

    monkeypatch.setattr(Trainer, "train", until_updated)
    monkeypatch.setattr(Loop, "run_block", few_updates)
    # A sweep's workers would train in full, and each import a framework.
    monkeypatch.setattr("slc.experiments.sweeping.on_pool", in_this_process)


@pytest.fixture
def own_session(tmp_path, monkeypatch):
    """A page imports its own files, and other tests see neither those nor what it registers."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with mock.patch.dict(REGISTRY), mock.patch.dict(gym.registry):
        yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def run_command(line):
    """A plain `slc` command runs in this process, which has the frameworks loaded."""
    words = shlex.split(line, comments=True)
    if not words:
        return
    if Path(words[0]).name != "slc" or re.search(r"[|&;<>$*]", " ".join(words)):
        subprocess.run(["bash", "-eo", "pipefail", "-c", line], check=True, timeout=120)
        return
    result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
    # So little training stabilises nothing.
    allowed = (0, NOT_STABLE_EXIT) if words[1] == "check" else (0,)
    assert result.exit_code in allowed, f"{line}\n{result.output}"


@pytest.mark.usefixtures("short_training", "own_session")
@pytest.mark.filterwarnings("ignore:The run ended without passing the stability check")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, monkeypatch):
    namespace = {"__name__": "__main__"}
    for note, language, code, lines_before in blocks(page):
        if note.startswith("file: "):
            file = Path(note.removeprefix("file: "))
            file.write_text(code, encoding="utf-8")
            monkeypatch.delitem(sys.modules, file.stem, raising=False)
        elif note:
            assert note == "not run"
        elif language == "python":
            # Padded, so that a traceback shows the page's own lines.
            exec(compile("\n" * lines_before + code, page, "exec"), namespace)
        elif language == "bash":
            for line in code.replace("\\\n", " ").splitlines():
                run_command(line)
        else:
            assert language in ("", "text", "yaml", "json"), "Examples are python or bash."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_a_file_that_is_shown_is_the_one_in_the_examples_folder():
    shown = {block.note: block.code for page in PAGES for block in blocks(page)}
    assert shown["file: my_plant.py"] in read(ROOT / "examples" / "my_plant.py")


def test_the_settings_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "settings_page.py"))
    assert read(script["PAGE"]) == script["page"](), "Run python scripts/settings_page.py."
