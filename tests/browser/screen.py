"""Reading what a page shows. An area is a Playwright page, or the iframe of a cell."""

_FAULTS = """picture => {
    // From its letters, because Firefox pads the box of a whole text.
    const boxOf = text => {
        const [first, last] = [0, text.getNumberOfChars() - 1].map(i => text.getExtentOfChar(i));
        const {a: scale, e: x, f: y} = text.getScreenCTM();
        const width = last.x + last.width - first.x;
        return new DOMRect(
            x + scale * first.x, y + scale * first.y, scale * width, scale * first.height);
    };
    const boxes = [...picture.querySelectorAll("svg text")]
        .filter(text => !text.closest('[style*="display: none"]'))
        .filter(text => text.getNumberOfChars())
        .map(text => ({text, box: boxOf(text)}))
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


def on_screen(area):
    """The labels that are not hidden."""
    return area.locator("#stage").evaluate(
        """stage => [...stage.querySelectorAll("svg text")]
            .filter(text => !text.closest('[style*="display: none"]'))
            .map(text => text.textContent)"""
    )


def sentence(area):
    return area.locator("#sentence")


def press(area, name):
    area.get_by_role("button", name=name, exact=True).click()


def target(area, words):
    """A box or a line of code that can be clicked."""
    return area.locator("#stage").get_by_role("button", name=words).first


def faults(area):
    """Labels that overlap, leave the frame or are tiny, as the browser really lays them out."""
    return [x for pane in ("#frame", "#sidebar") for x in area.locator(pane).evaluate(_FAULTS)]
