"""On Windows, output that goes to a file is in cp1252, which has few of the pictures' signs."""

import io

import edutensor as et
from edutensor import viz


def test_every_step_of_every_view_and_every_event_prints_in_cp1252():
    w = et.ones(40, 40, requires_grad=True)
    with et.record() as long:
        h = w.to("sim:0") * 3
        (h * h.detach() + h).sum().backward()
        et.tensor([70000.0, 0.1]).half()
    with et.record() as short:
        w + 1
    of_a_recording = viz.graph, viz.placement, viz.conversions, viz.memory, viz.timeline
    views = [show(long) for show in of_a_recording]
    views += [viz.compare(long, short), viz.strides(et.ones(2, 3).T), viz.broadcast(w, w[0, :3])]
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    for view in views:
        print(view, *map(view.text, range(view.steps)), file=stream)
    print(long, long.events, file=stream)
    stream.seek(0)
    printed = stream.read()
    assert all(words in printed for words in ("grad ready", "70000 -> inf", "from cpu to sim:0"))
