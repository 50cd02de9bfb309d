import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import PIL.Image
import pytest
from matplotlib.text import Text

from edutensor import viz
from edutensor.viz.scene import Scene, colors, device_color, tint
from edutensor.viz.scene.bitmaps import to_bitmap
from edutensor.viz.scene.figures import to_figure
from tests.viz import programs
from tests.viz.toy_view import Counting

AWKWARD = ("<script>", "$x_1$", "</script>&", "a\x00b", "重み")


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def test_text_gives_the_sentence_and_the_table_of_a_step():
    assert Counting().text(1) == "Step 2 of 5: Here comes one.\nname  step\nzero  0\none   1"


def test_a_view_stands_at_its_last_step_unless_moved():
    view = Counting()
    assert repr(view.at(0)) == view.text(0)
    assert repr(view) == view.text(4) == view.text(-1)


@pytest.mark.parametrize("step", [5, -6])
def test_a_step_out_of_range_names_the_range(step):
    with pytest.raises(IndexError, match="use 0 to 4"):
        Counting().figure(step)


def test_a_figure_holds_only_the_marks_of_its_step():
    shown = texts(Counting().figure(1))
    assert shown == ["zero", "one", "newest: 1", "Step 2 of 5: Here comes one."]


def test_figures_stay_out_of_pyplot():
    assert Counting().figure().canvas.manager is None


def test_an_edited_label_is_painted_as_edited():
    def pixels(edit):
        figure = Counting().figure(0)
        edit(figure.findobj(Text)[0])
        figure.canvas.draw()
        return np.asarray(figure.canvas.buffer_rgba())[30:105, 24:280, 0]

    assert pixels(lambda text: None).min() < 60
    assert pixels(lambda text: text.set_text("")).min() > 200


@pytest.mark.parametrize(
    ("ending", "start"),
    [
        ("html", b"<!doctype"),
        ("svg", b"<svg"),
        ("PNG", b"\x89PNG"),
        ("pdf", b"%PDF"),
        ("gif", b"GIF"),
    ],
)
def test_awkward_names_save_in_every_format_without_a_warning(tmp_path, ending, start, recwarn):
    path = tmp_path / f"view.{ending}"
    Counting(AWKWARD).save(path)
    assert path.read_bytes().startswith(start)
    assert not [warning for warning in recwarn if warning.category is UserWarning]


def test_awkward_names_stay_text(tmp_path):
    view = Counting(AWKWARD)
    view.save(tmp_path / "view.svg")
    shown = [each.text for each in ElementTree.parse(tmp_path / "view.svg").findall(".//{*}text")]
    assert {"<script>", "$x_1$", "</script>&", "a\\x00b", "重み"} <= set(shown)
    assert not any(text.get_parse_math() for text in view.figure().findobj(Text))
    view.save(tmp_path / "view.html")
    assert (tmp_path / "view.html").read_text("utf-8").count("script>") == 2


def test_the_html_file_needs_no_network(tmp_path):
    Counting().save(tmp_path / "view.html")
    page = (tmp_path / "view.html").read_text("utf-8")
    assert not re.findall("https?://", page)
    assert "default-src 'none'" in page


def test_a_gif_has_a_frame_for_each_step(tmp_path):
    Counting().save(tmp_path / "view.gif")
    with PIL.Image.open(tmp_path / "view.gif") as gif:
        assert gif.n_frames == 5


def test_an_unknown_ending_is_refused_and_the_file_kept(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine")
    with pytest.raises(ValueError, match=r"\.html, \.svg, \.png, \.pdf, \.gif"):
        Counting().save(path)
    assert path.read_text() == "mine"


def test_the_readers_matplotlib_style_changes_nothing(tmp_path):
    Counting().save(tmp_path / "plain.png")
    style = {"text.usetex": True, "savefig.bbox": "tight", "figure.facecolor": "k", "font.size": 30}
    with matplotlib.rc_context(style):
        Counting().save(tmp_path / "styled.png")
    assert (tmp_path / "plain.png").read_bytes() == (tmp_path / "styled.png").read_bytes()


def test_outside_a_notebook_a_view_is_just_its_text():
    assert Counting()._repr_mimebundle_() == {"text/plain": Counting().text()}


def test_text_needs_neither_matplotlib_nor_widgets():
    program = (
        "import sys; from tests.viz.toy_view import Counting; Counting().text();"
        "assert not {'matplotlib', 'ipywidgets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_usual_devices_differ_in_colour():
    devices = ["cpu", "sim:0", "sim:1", "opencl:0", "opencl:1"]
    assert len(set(map(device_color, devices))) == len(devices)


@pytest.mark.parametrize("theme", [str, colors.darkened])
def test_text_has_enough_contrast_on_every_ground(theme):
    def luminance(color):
        channels = np.array(list(bytes.fromhex(theme(color)[1:]))) / 255
        return 0.05 + ((channels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]

    grounds = [colors.BACKGROUND, colors.PANEL]
    grounds += [tint(device_color(name)) for name in ("cpu", "sim:0", "sim:1", "opencl:0")]
    inks = [colors.INK, colors.MUTED, colors.GRADIENT, colors.WARNING, colors.ERROR]
    pairs = [(ink, ground) for ink in inks for ground in grounds] + [(colors.INK, colors.MARKER)]
    for pair in pairs:
        darker, lighter = sorted(map(luminance, pair))
        assert lighter / darker >= 4.5, pair


@pytest.mark.parametrize("ending", ["png", "gif"])
def test_pale_tints_survive_the_palette(tmp_path, ending):
    viz.graph(programs.two_devices()).save(tmp_path / f"view.{ending}")
    with PIL.Image.open(tmp_path / f"view.{ending}") as picture:
        found = {"#" + bytes(color).hex() for _, color in picture.convert("RGB").getcolors()}
    assert {colors.BACKGROUND, colors.PANEL, tint(device_color("cpu"), 0.07)} <= found


def test_a_png_needs_no_figure():
    program = (
        "import sys; from tests.viz.toy_view import Counting; Counting()._encode('.png', 0);"
        "assert 'matplotlib.figure' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_bitmap_looks_like_the_figure():
    scene = Scene(200, 120)
    scene.box(10, 10, 80, 40, fill=colors.MARKER, edge=colors.INK, thickness=3, radius=8)
    scene.arrow([(10, 100), (90, 70)], thickness=4, dashed=True)
    scene.text(190, 100, "right", size=20, bold=True, align="right")
    scene.image(110, 10, 60, 60, [[[255, 0, 0, 255], [0, 0, 0, 255]], [[0, 0, 255, 90], [0] * 4]])
    canvas = to_figure(scene).canvas
    canvas.draw()
    pictures = PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())), to_bitmap(scene)
    figure, bitmap = (np.array(each.convert("RGB").reduce(15), int) for each in pictures)
    assert np.abs(figure - bitmap).max() < 20
