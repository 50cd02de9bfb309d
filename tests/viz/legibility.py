"""The check that every view must pass: at each step, its labels can be read."""

import numpy as np

from edutensor.viz.scene.marks import Label

SMALLEST = 12
SLACK = 0.5


def labels(view, step=-1):
    """The text of the labels that show at a step, in the order of drawing."""
    step %= view.steps
    return [m.text for m in view._scene.marks if isinstance(m, Label) and m.shown.at(step)]


def hovers(view, step=-1):
    """The hover texts of the marks that show at a step."""
    step %= view.steps
    things = [*view._scene.marks, *view._scene.targets]
    return [each.shown.hover for each in things if each.shown.hover and each.shown.at(step)]


def assert_legible(view):
    """No mark leaves the frame, no label is tiny, and no two labels overlap at any step."""
    scene = view._scene
    for mark in scene.marks:
        left, top, right, bottom = mark.bounds()
        inside = min(left, top, scene.width - right, scene.height - bottom) >= -SLACK
        assert inside, f"outside the {scene.width:g}×{scene.height:g} frame: {mark}"
        assert not left + SLACK < scene.sidebar < right - SLACK, f"cut by the sidebar: {mark}"

    found = [mark for mark in scene.marks if isinstance(mark, Label)]
    bounds = np.array([label.bounds() for label in found]).reshape(-1, 4)
    shows = np.zeros((len(found), view.steps), dtype=bool)
    for row, label in zip(shows, found, strict=True):
        assert label.size >= SMALLEST, f"{label.text!r} is too small, at size {label.size}"
        for run in label.shown.runs:
            row[max(run.start, 0) : max(run.stop, 0)] = True

    for index, label in enumerate(found):
        starts = np.maximum(bounds[:index, :2], bounds[index, :2])
        ends = np.minimum(bounds[:index, 2:], bounds[index, 2:])
        near = np.flatnonzero((ends - starts > SLACK).all(axis=1))
        for other, step in np.argwhere(shows[near] & shows[index])[:1]:
            raise AssertionError(
                f"at step {step}, {label.text!r} overlaps {found[near[other]].text!r}"
            )
