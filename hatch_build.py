"""The build hook that writes Parlour's version and commit into a wheel, for `parlour_games.build_info`."""

import json
import runpy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildInfoHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.temporary_directory = TemporaryDirectory()
        if version != "editable":  # An editable install reads its checkout at run time.
            root, output_path = Path(self.root), Path(self.temporary_directory.name, "build_info.json")
            read_source_info = runpy.run_path(str(root / "games/parlour_games/build_info.py"))["read_source_info"]
            output_path.write_text(json.dumps(read_source_info(root)), "utf-8")
            build_data["force_include"][str(output_path)] = "parlour_games/build_info.json"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.temporary_directory.cleanup()
