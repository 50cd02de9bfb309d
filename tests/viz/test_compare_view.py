import pytest

import edutensor as et
from edutensor import viz
from tests.recording import programs
from tests.viz.legibility import assert_legible, hovers, labels


def uploading(times):
    x = et.ones(256)
    with et.record() as rec:
        kept = [x.to("sim:0").exp() for _ in range(times)]
    assert len(kept) == times
    return rec


def test_the_figures_stand_side_by_side():
    view = viz.compare(uploading(4), uploading(1), names=("before", "<after>"))
    rows = {row[0]: row[1:] for row in view._table(0)}
    assert rows[""] == ["before", "<after>", "change"]
    assert rows["ops"] == ["8", "2", "−6 (−75%)"]
    assert rows["kernel launches"][:2] == rows["copies"][:2] == ["4", "1"]
    assert rows["bytes copied"] == ["4 KiB", "1 KiB", "−3 KiB (−75%)"]
    assert rows["peak rise on sim:0"][:2] == ["5 KiB", "2 KiB"]
    assert {"<after>", "5 KiB", "the same"} <= set(labels(view))
    assert any("exp: 4 → 1" in text for text in hovers(view))


def test_equal_recordings_say_so():
    assert viz.compare(uploading(2), uploading(2)).text().startswith("Both cost the same")


def test_a_recording_that_was_cut_short_is_pointed_out():
    with pytest.warns(UserWarning), et.record(limit=1) as short:
        et.ones(1)
    assert "stopped at its limit" in viz.compare(short, uploading(1)).text()


def test_names_must_be_two():
    with pytest.raises(ValueError, match="two headings"):
        viz.compare(uploading(1), uploading(1), names="ab")


@pytest.mark.parametrize("program", programs.ALL)
def test_it_is_legible(program):
    assert_legible(viz.compare(programs.recorded(program), programs.recorded("training")))


def test_a_little_that_is_left_is_not_rounded_to_nothing():
    recs = []
    for length in (1000, 1):
        with et.record() as rec:
            et.ones(length).to("sim:0")
        recs.append(rec)
    assert "−3.9 KiB (÷ 1,000)" in labels(viz.compare(*recs))


def test_the_block_that_a_replay_keeps_for_its_result_is_part_of_its_rise():
    x, captured = et.ones(256, device="sim:0"), et.capture(lambda x: x.exp() + 1)
    with et.record() as eager:
        x.exp() + 1
    for _ in range(3):
        captured(x)
    with et.record() as replayed:
        captured(x)
    rows = {row[0]: row[1:] for row in viz.compare(eager, replayed)._table(0)}
    assert rows["peak rise on sim:0"][:2] == ["2 KiB", "1 KiB"]


def test_the_simulators_own_speed_is_not_shown():
    shown = labels(viz.compare(uploading(2), uploading(1)))
    assert "simulated time" in shown and "measured time" not in shown
