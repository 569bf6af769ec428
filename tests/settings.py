"""The production settings, with a temporary PARLOUR_HOME."""

import atexit
import os
import shutil
import tempfile

os.environ["PARLOUR_HOME"] = tempfile.mkdtemp(prefix="parlour-tests-")
atexit.register(shutil.rmtree, os.environ["PARLOUR_HOME"], ignore_errors=True)

from parlour.settings import *  # noqa: E402, F403
from parlour.settings import DATABASES, HOME  # noqa: E402

if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["TEST"] = {"NAME": str(HOME / "test.sqlite3")}  # A file, so that threads can share it.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
PACE = 0
