"""Checkpoint download as a zip file."""

import tempfile
import zipfile

from django.http import FileResponse

from parlour_training.jobs.models import Checkpoint
from parlour_training.lineage import read_lineage


def build_zip_response(checkpoint: Checkpoint) -> FileResponse:
    """Return the checkpoint as a zip attachment. Raises `ConfigurationError` if it fails verification."""
    read_lineage(checkpoint.directory)
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    with zipfile.ZipFile(file, "w") as archive:
        for path in sorted(checkpoint.directory.iterdir()):
            archive.write(path, f"{checkpoint}/{path.name}")
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"{checkpoint}.zip")
