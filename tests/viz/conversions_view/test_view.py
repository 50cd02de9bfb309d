import numpy as np
import pytest

import edutensor as et
from edutensor import viz
from edutensor.viz.analyses.waste import waste_in
from tests.recording import programs
from tests.viz.legibility import assert_legible, labels


@pytest.fixture(scope="module")
def view():
    return viz.conversions(programs.converting())


def findings(rec):
    return [(waste.title, waste.source.text) for waste in waste_in(rec.log)]


def test_each_conversion_is_a_step(view):
    kinds = ["share", "cast", "compaction", "transfer", "layout change", "share"]
    assert view.steps == len(kinds) + 1
    assert all(kind in labels(view, step) for step, kind in enumerate(kinds))
    assert "0 B written" in labels(view, 0)
    assert "rows goes from cpu to sim:0 (24 B), as the program asked" in view.text(3)


def test_a_cast_shows_what_it_lost(view):
    assert "Of 6 values, 1 overflowed, 1 became zero and 1 rounded" in view.text(1)
    shown = " ".join(labels(view, 1))
    for row in ("70000 overflowed → inf", "1e-09 became zero → 0", "0.1 rounded → 0.0999756"):
        assert row in shown


def test_a_small_rounding_gets_enough_digits():
    with et.record() as rec:
        et.tensor([16777217]).float()
    assert "16777217 -> 16777216" in viz.conversions(rec).text(0)


def test_a_compaction_shows_where_the_elements_lay(view):
    cells = [text for text in labels(view, 2) if text.isdigit()]
    assert "".join(cells[:12]) == "031425" + "012345"


def test_a_layout_change_shows_the_parts(view):
    assert "from strided (24 B) to sparse_csr (72 B)" in view.text(4)
    assert "crow_indices: int64 (3,)" in labels(view, 4)


def test_an_export_that_had_to_copy_is_no_share():
    x = et.ones(2, device="sim:0")
    with et.record() as rec:
        x.numpy(force=True)
    assert "In all: 1 transfer and 1 wait." in viz.conversions(rec).text()


def test_the_table_totals_by_line():
    view = viz.conversions(programs.wasting())
    assert [row[1:3] for row in view._table(view.steps - 1)[:4]] == [
        ["transfers", "waits"],
        ["4 (64 KiB)", "–"],
        ["8 (16 KiB)", "4"],
        ["4 (16 B)", "4"],
    ]
    assert {"Repeated upload", "Round trip", "Wait in a loop"} <= set(labels(view))


def test_each_kind_of_waste_is_found_at_its_line():
    assert findings(programs.wasting()) == [
        ("Repeated upload", 'x = x @ weights.to("sim:0")'),
        ("Round trip", 'x = x.cpu().tanh().to("sim:0")'),
        ("Wait in a loop", 'x = x.cpu().tanh().to("sim:0")'),
        ("Wait in a loop", "x.sum().item()"),
    ]


def test_the_same_numpy_data_uploaded_again_is_waste_and_new_data_is_not():
    data = np.arange(8.0)
    with et.record() as rec:
        for turn in range(3):
            et.tensor(data, device="sim:0")
            et.tensor(data + turn, device="sim:0")
    assert findings(rec) == [("Repeated upload", 'et.tensor(data, device="sim:0")')]


def test_a_trip_through_numpy_is_a_round_trip():
    x = et.randn(4, device="sim:0")
    with et.record() as rec:
        et.tensor(x.cpu().numpy(), device="sim:0")
    assert [title for title, _ in findings(rec)] == ["Round trip"]


def test_float64_that_creeps_in_from_numpy_is_waste():
    x = et.ones(2)
    with et.record() as rec:
        x + np.ones(2)
        x.double()
    assert findings(rec) == [("Hidden float64", "x + np.ones(2)")]


def test_honest_work_is_not_called_waste(accelerator):
    model = et.nn.Sequential(*[et.nn.LayerNorm(4) for _ in range(3)])  # with equal weights
    x = et.randn(2, 4, requires_grad=True)
    with et.record() as rec:
        model.to(accelerator)
        model(x.to(accelerator)).sum().cpu().backward()
    assert findings(rec) == findings(programs.training(accelerator)) == []
    with et.record() as back:
        model.to("cpu")
    assert findings(back) == []
    assert "No waste found:" in labels(viz.conversions(rec))


def test_many_lines_end_in_one_row_for_the_rest():
    with et.record() as rec:
        exec("\n".join(f"et.ones({n}).to('sim:0')" for n in range(1, 13)))
    view = viz.conversions(rec)
    assert {"4 other lines", "4 (40 B)"} <= set(labels(view))
    assert_legible(view)


@pytest.mark.parametrize("program", programs.ALL)
def test_every_step_is_legible(program):
    assert_legible(viz.conversions(programs.recorded(program)))


def test_the_librarys_own_trips_to_the_host_are_not_repeats_or_round_trips():
    x, dropout = et.tensor([1.0, -2.0, 3.0], device="sim:0"), et.nn.Dropout(0.5)
    with et.record() as rec:
        for _ in range(4):
            x.topk(2), x[x > 0], dropout(x[:1])
    assert [title for title, _ in findings(rec)] == ["Wait in a loop"]


def test_a_number_that_is_equal_by_chance_has_made_no_trip():
    x = et.zeros(3, device="sim:0")
    with et.record() as rec:
        x.sum().item()
        et.tensor(0.0).to("sim:0")
    assert findings(rec) == []


def test_a_model_that_goes_to_work_and_comes_home_wastes_nothing():
    model, x = et.nn.Linear(4, 4), et.ones(4, device="sim:0")
    with et.record() as rec:
        model.to("sim:0")(x)
        model.to("cpu")
    assert findings(rec) == []


def test_a_fix_keeps_the_programs_meaning():
    with et.record() as rec:
        for _ in range(2):
            total = et.zeros(4).to("sim:0")
            total += 1
        et.randn(4).to("sim:0").cpu()
    assert [waste.fix for waste in waste_in(rec.log)] == [
        "The copy is changed in place, so make or clone it on sim:0.",
        "Keep the original, and use that.",
    ]


def test_a_cast_to_bool_rounds_nothing():
    with et.record() as rec:
        et.tensor([0.0, 1.0, 2.5]).bool()
    view = viz.conversions(rec)
    assert "Of 3 values, 1 became True." in view.text(0) and "became True →" in labels(view, 0)


def test_a_strided_view_keeps_its_name_on_the_way_to_a_device():
    x = et.ones(6)
    with et.record() as rec:
        x[::2].to("sim:0")
    assert "copy of x goes from cpu to sim:0 (12 B)" in viz.conversions(rec).text(1)


def test_a_ninth_line_takes_the_row_of_the_rest():
    with et.record() as rec:
        exec("\n".join(f"et.ones({n}).to('sim:0')" for n in range(1, 10)))
    assert "1 other line" not in labels(viz.conversions(rec))
    assert "1 (4 B)" in labels(viz.conversions(rec))


def test_different_labels_are_no_repeated_upload_and_hidden_casts_are_counted():
    with et.record() as rec:
        for label in range(12):
            et.tensor([label]).to("sim:0")
        et.ones(4, dtype=et.float16) + et.ones(4)
        et.tensor(np.ones(3), dtype=et.float32)
    text = viz.conversions(rec).text()
    assert "12 transfers and 2 casts" in text
    assert "Hidden float32" in text and "Repeated upload" not in text
