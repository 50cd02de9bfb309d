"""The checks of stages 9 to 11: beam search, speculation, and the trained model."""

from __future__ import annotations

from typing import Any

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require, tried
from edutensor.course.comparing import contrast, expect, same
from edutensor.projects.serving import stand_ins as ours
from edutensor.projects.serving.harness import (
    DEVICE,
    OVERFLOW,
    greedy,
    lowered,
    record_call,
    small_model,
    stages,
)
from edutensor.projects.serving.models import STORIES, WORDS, fresh_weights, text
from edutensor.projects.stages import Code, several


@stages.stage(9, ours.beam_search)
def beams(code: Code) -> str:
    """Stage 9: `beam_search`."""
    model, prompt = code.Model(fresh_weights(2, 16, DEVICE, spread=0.25, words=30), 2), [5, 9, 12]
    for width in (1, 3, 5):
        case = f"With {several(width, 'beam')}"
        found, recording = record_call(case, code.beam_search, model, list(prompt), 4, width)
        truth = ours.beam_search(code, model, prompt, 4, width)
        require(
            same(found, truth),
            f"{contrast(f'{case}, the texts', found, truth)} They hold the new tokens only. "
            "Start from one beam. Rank all continuations of all beams together, by the sum of "
            "their log-probabilities, which `log_softmax` gives.",
        )
        products = [e for e in recording.events if (e.kind, e.name) == ("kernel", "matmul")]
        steps = sum(e.writes.shape[-1] == 30 for e in products if e.writes)
        require(
            steps <= 4,
            f"{case}, the texts are right, but it calls forward {steps} times for 4 tokens. "
            "Pass all the beams as one batch.",
        )
    case, model = "With scores near -120", lowered(model)
    found, _ = record_call(case, code.beam_search, model, list(prompt), 2, 2)
    truth = ours.beam_search(code, model, prompt, 2, 2)
    require(same(found, truth), f"{contrast(f'{case}, the texts', found, truth)} {OVERFLOW}")
    return "It finds the likeliest texts among its beams, with one forward pass a step."


@stages.stage(10, ours.speculate, ours.lookup)
def speculation(code: Code) -> str:
    """Stage 10: `speculate`."""
    model, prompt, forward, passes = small_model(code), [5, 9, 120], code.self_attention, []
    truth = ours.generate(code, model, prompt, 11, greedy)

    def counted(own: Any, layer: int, *args: Any) -> Any:
        passes.append(layer)
        return forward(own, layer, *args)

    cases = ([4, 7, 8, 4, 5, 6, 9, 4], [5, 6, 9]), ([3, 2, 3], [2, 3, 3]), ([1, 2], [2] * 3)
    for given, guesses in (*cases, ([6, 1, 6, 6], [6] * 3), ([1, 2, 3, 4, 5, 1], [2, 3, 4])):
        expect(f"lookup({given}, 3)", code.lookup(list(given), 3), guesses)
    code.self_attention = counted
    # A guesser that is wrong at these places, and the passes that it then takes.
    for often, wrong, needed in (("never", (), 3), ("twice", (1, 7), 4), ("always", range(99), 11)):

        def guess(text: list[int], count: int, wrong: Any = wrong) -> list[int]:
            places = range(len(text) - len(prompt), len(text) - len(prompt) + count)
            return [((truth + [0] * 9)[n] + (n in wrong)) % 200 for n in places]

        passes.clear()
        with tried(case := f"With guesses that are {often} wrong"):
            found = code.speculate(model, list(prompt), 11, guess, 3)
        require(
            same(found, truth),
            f"{contrast(f'{case}, the text', found, truth)} The scores at a position predict "
            "the token after it. Drop the first wrong guess and all that follow it, and return "
            "exactly `count` tokens.",
        )
        require(
            passes.count(0) <= needed,
            f"{case}, the text is right, but takes {passes.count(0)} calls of forward, "
            f"and {needed} are enough. Each call also gives the model's own next token for free.",
        )
    return "The text is the same as without guesses. Good guesses cut 11 forward passes to 3."


@stages.stage(11, is_last=True)
def stories(code: Code) -> str:
    """Stage 11: the student's model, trained and served by their own code, tells the stories."""
    model = code.Model(fresh_weights(), 4)
    losses: list[Any] = []
    before = model.weights["wte.weight"].detach().clone()
    code.train(model, text(), losses.append)
    require(
        not et.equal(model.weights["wte.weight"], before),
        "The weights never change. Each step needs `loss.backward()` and then the optimizer's "
        "`step()`, with no `zero_grad()` between them.",
    )
    require(len(losses) > 1, "train should call `report(loss)` after each step.")

    def choose(scores: Tensor) -> Any:
        return code.pick(code.chances(scores, 0.7), et.rand(len(scores)))

    stop = WORDS.index(".")
    prompts = [[stop] for _ in range(30)]
    texts = code.generate_batch(code.quantized(model), prompts, 14, choose, stop)
    told = [" ".join(WORDS[token] for token in each) for each in texts]
    right = [story for story in told if story in STORIES]
    wrong = next((story for story in told if story not in STORIES), "")
    require(
        len(right) >= 24,
        f'{len(right)} of 30 stories are right, and 24 are needed. A wrong one is "{wrong}". '
        "Is each target the token that follows its input, is the mask causal, and are the "
        "gradients cleared?",
    )
    return f'{len(right)} of 30 stories are right, such as "{right[0]}"'
