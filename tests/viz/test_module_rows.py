import edutensor as et
from edutensor import nn
from edutensor.viz.captions.modules import grouped


def test_blocks_of_one_class_are_split_together_or_not_at_all():
    model = nn.Sequential(*(nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(3)))
    with et.record() as rec:
        model(et.ones(2))
    weights = {number: 1 for number, module in enumerate(rec.log.modules) if module.path}
    assert set(grouped(rec.log, weights, 8).values()) == {f"Sequential ({n})" for n in range(3)}
    rows = list(grouped(rec.log, weights, 9).values())
    assert rows[:3] == ["Sequential (0) itself", "Linear (0.0)", "Tanh (0.1)"]
