"""What is shared holds only the statements that ran, and no folder."""

import base64
import gzip
import json
import pickle
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import edutensor as et
from edutensor import viz
from edutensor.recording.excerpts import trimmed, without_folders

SCRIPT = '''\
"""SECRET"""
import edutensor as et
PASSWORD = "SECRET"
x = et.ones(2, requires_grad=True)
losses = []
with et.record() as rec:  # SECRET
    a = x * 2  # it's SECRET
    key = "SECRET"
    b = a + 1; key = "SECRET;"; c = b.to("sim:0")
    if c.sum() > 0: key = "SECRET"
    with et.no_grad():  # SECRET
        d = (x  # SECRET
             # SECRET
             - len("#;"))
    for row in x:
        key = "SECRET"
    if key != "SECRET!":
        text = """SECRET
        """ * 0 or x.neg()  # SECRET
    for _ in range(3):
        loss = x.exp()
        key = "SECRET"; losses.append(loss)  # SECRET
    key = "SECRET"
'''


def run(folder, text, name="train2.py"):
    path = folder / "SECRET folder" / name
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(text, "utf-8")
    return runpy.run_path(str(path))


def unpacked(data):
    """A page or a cell's output holds its scenes compressed, and its stills in base 64."""
    parts = [base64.b64decode(x) for x in re.findall(rb"(?:H4sI|PHN2Zy|PD94bW)[\w+/]+=*", data)]
    return b"".join([data, *(gzip.decompress(x) if x[0] == 0x1F else x for x in parts)])


def assert_nothing_leaks(rec, folder):
    rec.save(folder / "rec.json")
    viz.tabs(rec).save(folder / "page.html")
    for suffix in ("svg", "png", "pdf"):
        viz.graph(rec).save(folder / f"graph.{suffix}")
    shared = [path.read_bytes() for path in folder.iterdir() if path.is_file()]
    shared += [pickle.dumps(rec), repr(rec).encode(), repr(rec._repr_mimebundle_()).encode()]
    for data in map(unpacked, shared):
        assert b"SECRET" not in data and folder.name.encode() not in data


def test_only_the_statements_that_ran_are_kept(tmp_path):
    rec = run(tmp_path, SCRIPT)["rec"]
    (listing,) = rec.log.listings
    assert listing.file == "train2.py"
    assert {n: " ".join(line.split()) for n, line in enumerate(listing.lines, 1) if line} == {
        7: "a = x * 2",
        9: 'b = a + 1; c = b.to("sim:0")',
        10: "if c.sum() > 0:",
        11: "with et.no_grad():",
        12: "d = (x",
        14: '- len("#;"))',
        15: "for row in x:",
        19: "x.neg()",
        20: "for _ in range(3):",
        21: "loss = x.exp()",
        22: "losses.append(loss)",
    }
    to = next(event.source for event in rec.events if event.name == "to")
    assert listing.lines[to.line - 1][to.column : to.end_column] == 'b.to("sim:0")'
    assert "line 22 of train2.py (losses.append(loss))" in viz.memory(rec).text()
    assert trimmed(rec.log) == rec.log
    assert_nothing_leaks(rec, tmp_path)


def test_a_cell_keeps_no_more_than_a_script(tmp_path):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    shell.run_cell(SCRIPT).raise_error()
    rec = shell.user_ns["rec"]
    assert {event.source.file for event in rec.events} == {"cell"}
    assert_nothing_leaks(rec, tmp_path)


def test_files_of_one_name_stay_apart(tmp_path):
    first = run(tmp_path / "a", "def f(x):\n    return x + 1", "model.py")["f"]
    second = run(tmp_path / "b", "def f(x):\n    return x * 2", "model.py")["f"]
    x = et.ones(1)
    with et.record() as rec:
        second(first(x))
    sources = [event.source for event in rec.events if event.kind == "op"]
    assert [(str(source), source.text) for source in sources] == [
        ("line 2 of model.py", "return x + 1"),
        ("line 2 of model.py (2)", "return x * 2"),
    ]
    assert trimmed(rec.log) == rec.log


FAILING = """\
import traceback, edutensor as et
class Load(et.autograd.Function):
    @staticmethod
    def forward(ctx, x, path):
        open(path)  # SECRET
x = et.ones(2, requires_grad=True)
y = x.exp()
y.add_(1)  # SECRET
try:
    with et.record() as rec:
        {}
except Exception:
    pass
"""


@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("Load.apply(x, __file__ + '.csv')", "'train2.py.csv'"),
        ("y.sum().backward()", "(`y.add_(1)`)"),
        (
            "try: Load.apply(x, '')\n        except OSError: raise OSError(traceback.format_exc())",
            'File "train2.py", line 5, in forward\n    open(path)\n',
        ),
    ],
    ids=["path", "quoted line", "traceback"],
)
def test_an_error_keeps_no_folder_or_comment(code, kept, tmp_path):
    rec = run(tmp_path, FAILING.format(code))["rec"]
    assert kept in rec.log.error
    assert_nothing_leaks(rec, tmp_path)


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("No such file: '/home/a b/c d.csv'", "No such file: 'c d.csv'"),
        (r"No such file: 'C:\\Users\\a b\\c.csv'", "No such file: 'c.csv'"),
        ("No such file: 'runs/mine/c.csv'", "No such file: 'c.csv'"),
        ("That is in /home/a b/plugin.py, line 3.", "That is in plugin.py, line 3."),
        (r"in C:\Users\me\x.py and ~/data/y.pt or ../up/z", "in x.py and y.pt or z"),
        ("at /home/me/data/ and file:///home/me/x", "at data/ and x"),
        ("a / b, 1/2, x/y.sum(), (a)/b, 'train/loss', and/or 3 GB/s", None),
    ],
)
def test_paths_lose_their_folders_and_other_slashes_stay(text, short):
    assert without_folders(text) == (short or text)


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_file_opens_whole_and_is_shared_trimmed(version, tmp_path):
    content = json.loads(Path(__file__).with_name("format-1.json").read_text("utf-8"))
    path, (listing,) = "C:\\Users\\SECRET\\old.py", content["listings"]
    listing["lines"] = [f"{line}  # SECRET" for line in listing["lines"]] + ['key = "SECRET"']
    for entry in (listing, *content["sources"]):
        entry["file"] = path
    for source in content["sources"]:
        source.update(text=source["text"] + "  # SECRET", script="SECRET/old.py")
    content |= {"version": version, "error": f"OSError: cannot open {path}"}
    old = tmp_path / "old" / "rec.json"
    old.parent.mkdir()
    old.write_text(json.dumps(content), "utf-8")

    rec = et.load_recording(old)
    assert_nothing_leaks(rec, tmp_path)
    assert (rec.log.listings[0].file, list(rec.log.listings[0].lines)) == (path, listing["lines"])
    again = et.load_recording(tmp_path / "rec.json")
    assert (again.events[0].source.file, again.events[0].source.text) == (
        "old.py",
        'model.to("lab:0")',
    )
    assert (len(again.events), again.log.tensors) == (len(rec.events), rec.log.tensors)


TRAINING = """\
import torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    loss = model(torch.ones(2)).sum()  # SECRET
    key = "SECRET"
    loss.backward()
    optimizer.step()
"""


def test_a_page_of_edutensor_run_keeps_no_more(tmp_path):
    script = tmp_path / "SECRET" / "train.py"
    script.parent.mkdir()
    script.write_text(TRAINING, "utf-8")
    command = ["run", "--record", tmp_path / "step.html", script]
    subprocess.run([sys.executable, "-m", "edutensor.cli", *command], check=True)
    page = unpacked((tmp_path / "step.html").read_bytes())
    assert b"loss.backward()" in page and b"SECRET" not in page


def test_a_captured_program_shows_no_comment(tmp_path):
    step = et.capture(run(tmp_path, "def f(x):\n    return x * 2  # SECRET")["f"])
    step(et.ones(2))
    marks = repr(viz.program(step)._scene.marks)
    assert "return x * 2" in marks and "SECRET" not in marks
