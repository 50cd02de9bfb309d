"""Reading what a page shows. An area is a Playwright page, or a part of one."""

from contextlib import contextmanager

_FAULTS = """picture => {
    const boxes = [...picture.querySelectorAll("svg text")]
        .map(text => ({text, box: text.getBoundingClientRect()}))
        .filter(({box}) => box.width);
    const faults = [];
    for (const [index, {text, box}] of boxes.entries()) {
        const frame = text.ownerSVGElement.getBoundingClientRect();
        if (box.left < frame.left - 1 || box.right > frame.right + 1
            || box.top < frame.top - 2 || box.bottom > frame.bottom + 2)
            faults.push(`${text.textContent} leaves the frame`);
        if (box.height < 11) faults.push(`${text.textContent} is tiny`);
        for (const other of boxes.slice(0, index)) {
            const wide = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
            const down = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
            // A line's box includes some empty space above and below its letters.
            if (wide > 2 && down > box.height / 4)
                faults.push(`${text.textContent} overlaps ${other.text.textContent}`);
        }
    }
    return faults;
}"""

_WATCH = """area => {
    const cued = picture => [...area.querySelectorAll("style")]
        .some(style => style.textContent.includes(`#${picture.id} :is(`));
    const state = () => [...area.querySelectorAll(".edutensor-picture")]
        .filter(picture => picture.offsetHeight)
        .map(picture => picture.querySelector(".sheet").ariaLabel + (cued(picture) ? ", cued" : ""))
        .join(" and ");
    area.states = [];
    new MutationObserver(() => area.states.push(state()))
        .observe(area, {subtree: true, childList: true, attributes: true});
}"""


@contextmanager
def states(area):
    """Lists, after every change to the page, the pictures that show and whether each has a cue."""
    area.evaluate(_WATCH)
    seen = []
    yield seen
    seen += area.evaluate("area => area.states")


def on_screen(area):
    """The labels that are not hidden."""
    return area.locator("svg text:visible").all_text_contents()


def sentence(area):
    return area.locator(".edutensor-sentence")


def catch_step(area, step):
    """Wait for a step that Play passes through. `expect` looks too seldom to be sure of it."""
    area.page.wait_for_function(
        "([area, words]) => area.innerText.includes(words)",
        arg=[area.element_handle(), f"Step {step} of"],
    )


def picture(area):
    return area.locator(".edutensor-picture:visible")


def press(area, name):
    area.get_by_role("button", name=name).click()


def faults(area):
    """Labels that overlap, leave the frame or are tiny, as the browser really lays them out."""
    return picture(area).evaluate(_FAULTS)
