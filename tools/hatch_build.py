"""Puts the projects' files into a wheel with their solutions cut out."""

import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StartersHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":  # it reads the source tree, and cuts as it hands out
            return
        self.folder = TemporaryDirectory()
        starters = runpy.run_path(str(Path(self.root, "edutensor/course/starters.py")))["starters"]
        for number, (path, text) in enumerate(starters().items()):
            cut = Path(self.folder.name, str(number))
            cut.write_bytes(text.encode())
            build_data["force_include"][str(cut)] = path.relative_to(self.root).as_posix()
