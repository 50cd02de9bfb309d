from edutensor.viz.player.widget import Player
from tests.viz.toy_view import Counting


def player(**pages):
    return Player({name: (lambda view=view: view) for name, view in pages.items()}, 0, 1000)


def press(player, name):
    controls = player.box.children[0].children
    next(each for each in controls if each.description == name).click()


def test_buttons_move_the_slider_and_stop_at_the_ends():
    live = player(only=Counting())
    for name, step in [
        ("Back", 0),
        ("Next", 1),
        ("Last", 4),
        ("Next", 4),
        ("Back", 3),
        ("First", 0),
    ]:
        press(live, name)
        assert f"Step {step + 1} of 5" in live.cue.value


def test_a_step_sends_a_small_cue_and_not_the_picture():
    live = player(only=Counting())
    picture = live.pictures[0].value
    live.slider.value = 3
    assert live.pictures[0].value is picture
    assert len(live.cue.value) < 300


def test_each_display_has_its_own_id():
    view = Counting()
    assert player(only=view).display.id != player(only=view).display.id


def test_a_view_of_one_step_has_no_controls():
    live = player(only=Counting(["alone"]))
    assert live.box.children == (live.cue, live.pictures[0])


def test_a_tab_is_drawn_when_opened_and_shows_the_same_moment():
    live = player(fine=Counting(events=[0, 10, 20, 30, 40]), coarse=Counting("abc", [5, 25, 35]))
    assert not live.pictures[1].value
    live.slider.value = 3
    live.tabs.index = 1
    assert "Here comes b." in live.cue.value
    assert live.slider.max == 2
    assert f":not(#{live.displays[1].id}){{display:none}}" in live.cue.value
    live.tabs.index = 0
    assert live.slider.value == 3
