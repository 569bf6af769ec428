"""The example plugin, imported from its source directory without being installed."""

import sys
from importlib import import_module
from pathlib import Path

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples/plugin"

sys.path.append(str(EXAMPLE_DIRECTORY))
MOLE = import_module("parlour_mole.game").MOLE
