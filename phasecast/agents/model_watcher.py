"""Detects that a worker's model directory holds another bundle."""

import logging
from pathlib import Path

from phasecast.models.bundle import MANIFEST_FILE, Bundle, load_bundle
from phasecast.processors.topology import validate_topology
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.settings import Settings

log = logging.getLogger(__name__)


class ModelWatcher:
    """Loads the bundle in `directory` whenever its manifest changes, if it suits `settings`.

    Attributes:
        bundle: The latest valid bundle. It is the bundled model while `directory` is empty or None.
        error: Why the directory's present content is not in use, if it is not.
    """

    def __init__(self, directory: Path | None, settings: Settings) -> None:
        self._directory, self._settings = directory, settings
        self._manifest = self._read_manifest()
        if directory and directory.is_dir() and not any(directory.iterdir()):
            log.warning("%s is empty, so the bundled model is used until it has one", directory)
            directory = None
        self.bundle = self._load_bundle(directory)
        self.error: str | None = None

    def load_replacement(self) -> Bundle | None:
        """Return the directory's bundle if it is valid and new. An invalid one is tried again."""
        if (manifest := self._read_manifest()) in (self._manifest, None):
            self.error = None
            return None
        try:
            bundle = self._load_bundle(self._directory)
        except PhasecastError as error:
            if error.message != self.error:
                log.error("keeping model %s: %s", self.bundle.manifest.version, error)
            self.error = error.message
            return None
        self.bundle, self._manifest, self.error = bundle, manifest, None
        return bundle

    def _load_bundle(self, directory: Path | None) -> Bundle:
        validate_topology(bundle := load_bundle(directory), self._settings)
        return bundle

    def _read_manifest(self) -> bytes | None:
        try:
            return (self._directory / MANIFEST_FILE).read_bytes() if self._directory else None
        except OSError:
            return None
