"""Stages 9 and 10: beam search and speculation. Use no cache: pass whole texts to `forward`."""

from transformer import causal, forward

import edutensor as et

# Stage 9: beam search


def beam_search(model, prompt, count, width):
    """The `width` likeliest continuations of `count` tokens that a beam search finds, best first.

    Start from the prompt alone. At each step, extend each kept text by each word, and keep the
    `width` whose log-probabilities add up to the most. Call `forward` once a step.
    """
    # -- solution
    device = model.device
    texts, totals = et.tensor([prompt], device=device), et.zeros(1, device=device)
    with et.no_grad():
        for n in range(len(prompt), len(prompt) + count):
            positions, allowed = et.arange(n, device=device), causal(n, n, device)
            scores = forward(model, texts, positions, allowed, last_only=True)[:, 0]
            candidates = totals[:, None] + scores.log_softmax(-1)
            totals, places = candidates.flatten().topk(width)
            beams, words = places // scores.shape[1], places % scores.shape[1]
            texts = et.cat([texts[beams], words[:, None]], 1)
    return texts[:, len(prompt) :].tolist()
    # -- end


# Stage 10: speculation


def speculate(model, prompt, count, guess, ahead):
    """The `count` tokens that taking the likeliest word each time would give, in fewer passes.

    `guess(text, ahead)` gives a list of `ahead` tokens that may follow the list `text`, which
    starts with the prompt. One call of `forward` on the text and the guesses checks them all.
    Keep the guesses up to the first wrong one, and then the model's own choice for that place.
    """
    # -- solution
    text, device = list(prompt), model.device
    with et.no_grad():
        while len(text) < len(prompt) + count:
            guesses = guess(text, ahead)[: model.context - len(text)]
            n = len(text) + len(guesses)
            tokens = et.tensor([text + guesses], device=device)
            scores = forward(model, tokens, et.arange(n, device=device), causal(n, n, device))
            choices = scores[0, len(text) - 1 :].argmax(-1).tolist()
            right = 0
            while right < len(guesses) and guesses[right] == choices[right]:
                right += 1
            text += choices[: right + 1]
    return text[len(prompt) : len(prompt) + count]
    # -- end


def lookup(text, ahead):
    """Guess the tokens that followed the text's last token at its latest earlier occurrence.

    Fill up with that token itself where fewer than `ahead` followed, or it has not occurred.
    """
    # -- solution
    following = []
    for place in reversed(range(len(text) - 1)):
        if text[place] == text[-1]:
            following = text[place + 1 : place + 1 + ahead]
            break
    return following + text[-1:] * (ahead - len(following))
    # -- end
