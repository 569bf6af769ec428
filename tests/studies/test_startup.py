import os
import subprocess
import sys

from tests.studies.test_ratings_file import VALID_CSV


def test_site_starts_without_importing_scipy(tmp_path):
    code = "import django, sys; django.setup(); import parlour.urls; sys.exit('scipy' in sys.modules)"
    env = os.environ | {"PARLOUR_HOME": str(tmp_path), "DJANGO_SETTINGS_MODULE": "parlour.settings"}
    assert subprocess.run([sys.executable, "-c", code], env=env).returncode == 0


def test_analysis_prints_to_an_ascii_stdout(tmp_path):
    (path := tmp_path / "ratings.csv").write_text(VALID_CSV)
    env = os.environ | {"PARLOUR_HOME": str(tmp_path), "DJANGO_SETTINGS_MODULE": "parlour.settings"}
    command = [sys.executable, "-m", "django", "study", "analyze", "--power=0.9", path]
    assert b"+4.00" in subprocess.check_output(command, env=env | {"PYTHONIOENCODING": "ascii"})
