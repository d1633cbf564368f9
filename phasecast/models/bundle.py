"""A trained model: ONNX files and the manifest that describes them."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import onnxruntime

from phasecast.models import validation
from phasecast.models.migration import migrate_manifest
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.manifest import Manifest

BUNDLED_MODEL_DIRECTORY = Path(__file__).parent / "bundled"
MANIFEST_FILE = "manifest.json"
_DIGEST_LENGTH = 12
_DIGEST_FILE_PATTERN = f"*-{'[0-9a-f]' * _DIGEST_LENGTH}.onnx"


@dataclass(frozen=True)
class Bundle:
    """A `manifest`, and the content of its ONNX `files` by file name."""

    manifest: Manifest
    files: Mapping[str, bytes]
    _sessions: dict[str, onnxruntime.InferenceSession] = field(default_factory=dict, init=False)

    def get_session(self, file_name: str) -> onnxruntime.InferenceSession:
        """Return the cached inference session for the ONNX file `file_name`."""
        if file_name not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # the inputs are small, so more threads only spin
            options.log_severity_level = 4
            self._sessions[file_name] = onnxruntime.InferenceSession(self.files[file_name], options)
        return self._sessions[file_name]

    def save(self, directory: Path) -> None:
        """Write the bundle to `directory`, atomically replacing any that is there.

        The manifest is renamed into place last, and names files by their content. The replaced
        bundle's files stay until the next replacement, since a worker may be reading them.
        """
        directory.mkdir(parents=True, exist_ok=True)
        manifest_path = directory / MANIFEST_FILE
        replaced_manifest = manifest_path.read_bytes() if manifest_path.exists() else b""
        for file_name, content in self.files.items():
            _write_atomically(directory / file_name, content)
        _write_atomically(manifest_path, msgspec.json.encode(self.manifest) + b"\n")
        for path in directory.glob(_DIGEST_FILE_PATTERN):
            if path.name not in self.files and path.name.encode() not in replaced_manifest:
                path.unlink(missing_ok=True)


def build_file_name(stem: str, content: bytes) -> str:
    """Name an ONNX file after `stem` and the digest of its `content`."""
    return f"{stem}-{hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]}.onnx"


def _write_atomically(path: Path, content: bytes) -> None:
    temp_path = path.with_name(f".{path.name}.{os.getpid()}")
    with temp_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    temp_path.replace(path)


def load_bundle(directory: Path | None = None) -> Bundle:
    """Load, migrate and validate the bundle in `directory`, by default the bundled model.

    Raises:
        PhasecastError: A file is unreadable or invalid, or does not match the manifest.
    """
    directory = directory or BUNDLED_MODEL_DIRECTORY
    path = directory / MANIFEST_FILE
    files: dict[str, bytes] = {}
    try:
        manifest = migrate_manifest(msgspec.json.decode(path.read_bytes(), type=Manifest))
        validation.check_feature_names(manifest)
        bundle = Bundle(manifest, files)
        for file_name, signature in validation.list_signatures(manifest):
            path = directory / Path(file_name).name
            files[file_name] = path.read_bytes()
            validation.check_session(bundle.get_session(file_name), signature)
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise PhasecastError(
            f"cannot load model file {path}: {getattr(error, 'strerror', None) or error}",
            "set --model to a directory that `phasecast train --out` wrote, or upgrade phasecast",
        ) from error
    return bundle
