import pytest

import edutensor as et


def test_adamw_stays_decoupled_after_loading_adams_state():
    w = et.ones(1, requires_grad=True)
    optimizer = et.optim.AdamW([w])
    optimizer.load_state_dict(et.optim.Adam([w], lr=0.1, weight_decay=0.5).state_dict())
    w.grad = et.zeros(1)
    optimizer.step()
    assert w.item() == pytest.approx(0.95)
