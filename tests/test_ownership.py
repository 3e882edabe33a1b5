import io
import os
import shutil
import xml.dom.minidom
from pathlib import Path

import pytest
from matplotlib import image

from slc.analysis import figures
from slc.errors import OverwriteError
from slc.ownership import replaceable, write_sealed


def plot(path, height=1):
    figures.picture(lambda axes: axes.plot([0, height]), path, size=(1, 1))


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf"])
def test_a_plot_replaces_an_earlier_plot_but_no_file_of_the_users(name):
    plot(name)
    first = Path(name).read_bytes()
    plot(shutil.copy(name, f"copied_{name}"), 2)
    assert Path(f"copied_{name}").read_bytes() != first

    figures.picture(lambda axes: None, size=(1, 1)).savefig(name)
    mine = Path(name).read_bytes()
    with pytest.raises(OverwriteError, match="left alone"):
        plot(name)
    assert Path(name).read_bytes() == mine


def test_sealed_pictures_still_open():
    plot("a.png"), plot("a.svg"), plot("a.pdf")
    assert image.imread("a.png").shape == (130, 130, 4)
    assert xml.dom.minidom.parse("a.svg").documentElement.tagName == "svg"
    pdf = io.BytesIO(Path("a.pdf").read_bytes())
    *_, word, offset, end = pdf.readlines()
    pdf.seek(int(offset))
    assert (word, end, pdf.readline()) == (b"startxref\n", b"%%EOF\n", b"xref\n")


@pytest.mark.parametrize("edit", [lambda s: b"// mine\n" + s, lambda s: s + b"int mine;\n"])
def test_an_edit_makes_the_file_the_users_but_other_line_ends_do_not(edit):
    path = Path("a.c")
    write_sealed(path, b"int a;\n", "c")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    write_sealed(path, b"int b;\n", "c")
    path.write_bytes(edit(path.read_bytes()))
    with pytest.raises(OverwriteError):
        write_sealed(path, b"int c;\n", "c")


def test_an_empty_file_is_filled_and_a_link_is_followed():
    Path("empty.c").touch()
    os.symlink("empty.c", "link.c")
    write_sealed(Path("link.c"), b"int a;\n", "c")
    assert Path("link.c").is_symlink()
    assert Path("empty.c").read_text().startswith("int a;")


@pytest.mark.parametrize("name", ["m.pt", "m.pt2", "m.onnx", "report.html"])
def test_what_the_first_release_wrote_may_be_replaced(name):
    path = Path(__file__).with_name("unsealed") / name
    assert replaceable(path) == path.resolve()
