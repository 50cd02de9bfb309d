"""Run the lessons' solutions, and write them with their outputs to `notebooks/`.

Views are written as stills, which are small, and widgets are taken out, as GitHub cannot show them.
"""

import argparse
import base64
import io
import json
import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from PIL import Image

from edutensor.course.sources import Lesson, lessons
from edutensor.viz.scene.palettes import indexed, palette_of

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
TRAINING = {"text/plain": "Training…"}
ROOM_FOR_PICTURES = 440_000  # in one notebook, in characters


def shrunk(picture: str) -> str:
    """A PNG with a palette: diagrams have few colours, so it is smaller and looks the same."""
    image = Image.open(io.BytesIO(base64.b64decode(picture))).convert("RGB")
    file = io.BytesIO()
    image.quantize(256).save(file, "PNG", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def reduced(picture: str, width: int, shades: int) -> str:
    """A PNG with no more pixels than are shown, and with fewer shades at the edges of letters."""
    image = Image.open(io.BytesIO(base64.b64decode(picture))).convert("RGB")
    image.thumbnail((width, image.height), Image.Resampling.HAMMING)
    file = io.BytesIO()
    indexed(image, palette_of([image], exact=24, others=shades)).save(file, "PNG", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def refresh(lesson: Lesson) -> Path:
    notebook = nbformat.reads(json.dumps(lesson.notebook(solutions=True)), as_version=4)
    metadata = notebook.metadata.copy()
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
        client.execute(cwd=folder, env=os.environ | {"EDUTENSOR_STILLS": "1"})
    notebook.metadata = metadata  # Without the widgets' state or this Python's version.
    pictures = []
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if any(line.startswith(("✗", "○")) for line in output.get("text", "").splitlines()):
                raise AssertionError(f"a solution fails its check:\n{cell.source}\n{output.text}")
            forms = output.get("data", {})
            forms.pop("application/vnd.jupyter.widget-view+json", None)
            if "image/png" in forms:
                pictures.append((output, forms["image/png"]))
                forms["image/png"] = shrunk(forms["image/png"])
        if "nbval-ignore-output" in cell.metadata.get("tags", []):
            # What is left of a picture that was live only while the cell ran.
            cell.outputs = [each for each in cell.outputs if each.get("data") != TRAINING]
    for shades in (48, 32, 20):
        if sum(len(output.data["image/png"]) for output, _ in pictures) <= ROOM_FOR_PICTURES:
            break
        for output, picture in pictures:
            width = output.metadata.get("image/png", {}).get("width", 960)
            output.data["image/png"] = reduced(picture, width, shades)
    path = NOTEBOOKS / lesson.filename
    nbformat.write(notebook, path)
    return path


def main() -> int:
    course = {lesson.number: lesson for lesson in lessons()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", type=int, nargs="*", help="the lessons to run (default: all)")
    numbers = parser.parse_args().numbers or list(course)
    if unknown := set(numbers) - set(course):
        parser.error(f"there is no lesson {min(unknown)}; there are {list(course)}")
    status = 0
    for number in numbers:
        try:
            path = refresh(course[number])
            print(f"wrote notebooks/{path.name} ({path.stat().st_size // 1000} KB)")
        except (CellExecutionError, AssertionError) as error:
            print(f"lesson {number} was left as it is: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
