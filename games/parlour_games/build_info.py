"""Parlour's version and commit, read from the source checkout or from the file that the wheel's build wrote."""

import json
import os
import re
import subprocess
import tomllib
from functools import cache
from pathlib import Path

BUILD_INFO_PATH = Path(__file__).with_name("build_info.json")
SOURCE_ROOT = Path(__file__).resolve().parents[2]


def read_git_commit(root: Path) -> str:
    """Return the commit of the checkout `root`, with the suffix "-dirty" if a tracked file differs, or else ""."""
    if not (root / ".git").exists():  # git would report an enclosing repository.
        return ""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        status = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=10).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
    commit = re.search(rb"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE)
    is_dirty = any(not line.startswith(b"#") for line in status.splitlines())
    return commit[1].decode() + "-dirty" * is_dirty if commit else ""


def read_source_info(root: Path) -> dict[str, str]:
    """Return the "version" and "commit" of the source tree `root`. Each is "" if it is unknown.

    For a tree that is not a checkout, such as a Docker build context, PARLOUR_COMMIT gives the commit.
    """
    project_path = root / "pyproject.toml"
    project = tomllib.loads(project_path.read_text("utf-8")).get("project", {}) if project_path.is_file() else {}
    is_parlour = project.get("name") == "parlour"
    commit = read_git_commit(root) if is_parlour else ""
    return {"version": project["version"] if is_parlour else "", "commit": commit or os.getenv("PARLOUR_COMMIT", "")}


@cache
def get_build_info() -> dict[str, str]:
    """Return the "version" and "commit" of the running code. Package metadata is not used: GPU images have none."""
    return json.loads(BUILD_INFO_PATH.read_bytes()) if BUILD_INFO_PATH.is_file() else read_source_info(SOURCE_ROOT)
