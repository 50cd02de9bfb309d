"""A view in a browser: its picture, sent once, and a cue for each step.

A cue is a sentence and a style rule. The notebook's widget and the saved HTML file both step by
swapping cues, so the two look alike.
"""

from __future__ import annotations

import re
import uuid
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING

from edutensor.viz.scene.colors import PAPER, darkened
from edutensor.viz.scene.marks import Label, Shape
from edutensor.viz.scene.svg import blocks_of_step, to_svg

if TYPE_CHECKING:
    from edutensor.viz.player.view import SteppedView

# How JupyterLab, Colab, VS Code and our own HTML file say that the theme is dark.
_DARK = ':is([data-jp-theme-light="false"],[theme="dark"],.vscode-dark)'
_TALL = 590
"""A scene taller than this can't be shrunk to fit a small screen and still be read."""


def resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


class Display:
    """One display of a view. Its id is its own, or two displays would steer each other."""

    def __init__(self, view: SteppedView) -> None:
        self.view = view
        self.scene = view._scene
        self.id = f"edutensor-{uuid.uuid4().hex[:12]}"
        self.follows = bool(self.scene.focus)

    def picture(self) -> str:
        scene, steps = self.scene, self.view.steps
        side = [mark for mark in scene.marks if scene.sidebar and mark.bounds()[0] < scene.sidebar]
        aside = set(map(id, side))
        main = [mark for mark in scene.marks if id(mark) not in aside]
        panes = ""
        if side:
            bottom = min(scene.height, max(mark.bounds()[3] for mark in side) + 8)
            pinned = f'class="sidebar" style="width:{scene.sidebar / scene.width:.3%}"'
            panes = to_svg(side, (0, 0, scene.sidebar, bottom), steps, pinned)
        rest = f'style="width:{1 - scene.sidebar / scene.width:.3%}"'
        panes += to_svg(main, (scene.sidebar, 0, scene.width, scene.height), steps, rest)

        tall = scene.height > _TALL
        scrolls = tall and self.follows
        # The picture grows or shrinks to fit the window, but never so far that it can't be read.
        filling = f"var(--room) * {scene.width / scene.height:.3f}"
        wished = f"clamp({0.88 * scene.width:.0f}px, {filling}, {1.6 * scene.width:.0f}px)"
        wished = f"{1.1 * scene.width:.0f}px" if tall else wished
        width = f"clamp({0.78 * scene.width:.0f}px, 100%, {wished})"
        unroll = '<label class="unroll"><input type="checkbox"> Show all of it at once</label>'
        return (
            f"<style>{resource('display.css')}{self._dark_theme()}</style>"
            f'<div id="{self.id}" class="edutensor-picture tex2jax_ignore mathjax_ignore">'
            f'<div class="frame{" scrolls" * scrolls}">'
            f'<div class="sheet" role="img" aria-label="{escape(self.view._title)}" '
            f'style="width:{width}">{panes}<div class="focus"></div></div></div>'
            f"{unroll * scrolls}</div>"
        )

    def cue(self, step: int) -> str:
        view, scene = self.view, self.scene
        blocks = ",".join(f".{block}" for block in blocks_of_step(step, view.steps))
        rule = f"#{self.id} :is({blocks}){{display:inline}}"
        if step in scene.focus:
            # A frame scrolls to its snap point whenever snapping is turned on. The animation
            # turns it on for a moment, and a name that differs from step to step starts it anew.
            x, y = scene.focus[step]
            rule += (
                f"#{self.id} .focus{{left:{x / scene.width:.2%};top:{y / scene.height:.2%}}}"
                f"#{self.id} .frame{{animation:edutensor-{step} .3s}}"
                f"@keyframes edutensor-{step}{{from,to{{scroll-snap-type:both mandatory}}}}"
            )
        sentence = re.sub(r"\(\d[\d, ]*\)", r"<span>\g<0></span>", escape(view._sentences[step]))
        count = f"<b>Step {step + 1} of {view.steps}</b> " if view.steps > 1 else ""
        return (
            f'<style>{rule}</style><div class="edutensor-sentence tex2jax_ignore mathjax_ignore">'
            f"{count}{sentence}</div>"
        )

    def _dark_theme(self) -> str:
        paints = set()
        for mark in self.scene.marks:
            if isinstance(mark, Shape):
                paints |= {("fill", mark.fill), ("stroke", mark.edge)}
            elif isinstance(mark, Label):
                paints.add(("fill", mark.color))
        rules = [
            f'{_DARK} #{self.id} [{paint}="{color}"]{{{paint}:{darkened(color)}}}'
            for paint, color in paints
            if color
        ]
        return "".join(sorted(rules)) + f"{_DARK} #{self.id}{{--paper:{darkened(PAPER)}}}"
