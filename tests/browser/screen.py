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
        .filter(text => text.checkVisibility() && !text.closest(".off"))
        .filter(text => text.getNumberOfChars())
        .map(text => ({text, box: boxOf(text)}))
        .filter(({box}) => box.width);
    const faults = [];
    for (const [index, {text, box}] of boxes.entries()) {
        const frame = text.ownerSVGElement.getBoundingClientRect();
        if (box.left < frame.left - 1 || box.right > frame.right + 1
            || box.top < frame.top - 2 || box.bottom > frame.bottom + 2)
            faults.push(`${text.textContent} leaves the frame`);
        const size = parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a;
        if (size < 10.4) faults.push(`${text.textContent} is tiny`);
        for (const other of boxes.slice(0, index)) {
            const wide = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
            const down = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
            // The names of a graph's lanes lie on a band that hides what scrolls under it.
            if (text.closest(".pinned") && !other.text.closest(".pinned")) continue;
            // A line's box includes some empty space above and below its letters.
            if (wide > 2 && down > box.height / 4)
                faults.push(`${text.textContent} overlaps ${other.text.textContent}`);
        }
    }
    return faults;
}"""


_CUT_OFF = """stage => {
    const faults = [], page = stage.ownerDocument.documentElement;
    if (page.scrollWidth > page.clientWidth) faults.push("the page is too wide");
    for (const pane of stage.querySelectorAll(".scrolls")) {
        const isCut = pane.scrollWidth - pane.clientWidth - pane.scrollLeft > 4;
        if (isCut && !pane.parentElement.querySelector(":scope > .right"))
            faults.push("a drawing is cut off, and nothing says so");
    }
    for (const span of stage.querySelectorAll("#frame p > span")) {
        const room = span.closest(".column").getBoundingClientRect();
        if (span.getBoundingClientRect().right > room.right + 1)
            faults.push(`${span.textContent} leaves its panel`);
    }
    for (const span of stage.querySelectorAll("#frame td p > span")) {
        const texts = document.createTreeWalker(span, NodeFilter.SHOW_TEXT), word = new Range();
        while (texts.nextNode())
            for (const {0: letters, index} of texts.currentNode.data.matchAll(/[A-Za-z]{2,}/g)) {
                if (letters.length > 30) continue;  // no line of a phone holds it
                word.setStart(texts.currentNode, index);
                word.setEnd(texts.currentNode, index + letters.length);
                if (new Set([...word.getClientRects()].map(box => box.top)).size > 1)
                    faults.push(`${letters} breaks in the middle`);
            }
    }
    return faults;
}"""


def on_screen(area):
    """The labels and the spans of text that are not hidden."""
    return area.locator("#stage").evaluate(
        """stage => [...stage.querySelectorAll("svg text, #frame p > span, th")]
            .filter(text => text.checkVisibility() && !text.closest(".off"))
            .flatMap(text => text.textContent.split("\\n"))"""
    )


def sentence(area):
    return area.locator("#sentence")


def press(area, name):
    area.get_by_role("button", name=name, exact=True).click()


def target(area, words):
    """A box or a line of code that can be clicked."""
    return area.locator("#stage").get_by_role("button", name=words).first


def faults(area):
    """Text that overlaps, leaves its frame or is tiny, as the browser really lays it out."""
    found = [x for pane in ("#frame", "#sidebar") for x in area.locator(pane).evaluate(_FAULTS)]
    return found + area.locator("#stage").evaluate(_CUT_OFF)
