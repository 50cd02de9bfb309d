from edutensor import nn


def test_an_added_module_is_an_attribute_and_brings_its_parameters():
    model, layer = nn.Module(), nn.Linear(2, 1)
    model.add_module("head", layer)
    assert model.head is layer
    assert list(model.state_dict()) == ["head.weight", "head.bias"]
