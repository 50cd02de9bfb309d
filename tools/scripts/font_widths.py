"""Write the widths of DejaVu's characters, so that a live view needs no matplotlib."""

import json
from collections import defaultdict
from pathlib import Path

from edutensor.viz.scene import fonts, glyphs


def widths(bold: bool, mono: bool) -> dict[int, str]:
    """For each width, in the font's own units, the characters that have it."""
    groups: dict[int, str] = defaultdict(str)
    for character in map(chr, sorted(glyphs.font(bold, mono).get_charmap())):
        if character.isprintable() or character == "\xa0":
            groups[round(glyphs.glyph(character, bold, mono).advance * fonts.UNITS)] += character
    return dict(sorted(groups.items()))


if __name__ == "__main__":
    styles = [(bold, mono) for mono in (False, True) for bold in (False, True)]
    table = {fonts.font_name(*style): widths(*style) for style in styles}
    text = json.dumps(table, ensure_ascii=False, separators=(",", ":"))
    Path(fonts.__file__).with_name("widths.json").write_text(text + "\n", encoding="utf-8")
