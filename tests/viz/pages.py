import base64
import gzip
import re


def drawn_in(page):
    """The scenes of a saved page, unpacked, as one text."""
    scenes = re.findall(r'"scene": "(.*?)"', page.read_text("utf-8"))
    return "".join(gzip.decompress(base64.b64decode(scene)).decode() for scene in scenes)
