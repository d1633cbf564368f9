"""Downloads JAR files from Maven Central into the user's cache directory."""

import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

CACHE_DIRECTORY = user_cache_path("phasecast-lab")


def fetch_jars(*artifacts: str, transitive: bool = True) -> Path:
    """Return a cached directory of JAR files, downloading them on first use.

    Args:
        *artifacts: Coordinates of the form `group:name:version`. They are the cache key.
        transitive: Whether to include their runtime dependencies.
    """
    cache_key = hashlib.sha256(repr(artifacts).encode()).hexdigest()[:12]
    directory = CACHE_DIRECTORY / "jars" / cache_key
    directory.parent.mkdir(parents=True, exist_ok=True)
    with (directory.parent / "lock").open("w") as lock_file:  # tests run in several processes
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not directory.exists():
            _download_jars(artifacts, transitive, directory)
    return directory


def _download_jars(artifacts: tuple[str, ...], transitive: bool, directory: Path) -> None:
    template = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    if not transitive:
        wildcard = "<groupId>*</groupId><artifactId>*</artifactId>"
        template += f"<exclusions><exclusion>{wildcard}</exclusion></exclusions>"
    dependencies = "".join(
        f"<dependency>{template.format(*artifact.split(':'))}</dependency>"
        for artifact in artifacts
    )
    with tempfile.TemporaryDirectory(dir=directory.parent) as temp_directory:
        Path(temp_directory, "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>lab</groupId>"
            "<artifactId>lab</artifactId><version>1</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib"]
        subprocess.run(["mvn", "--batch-mode", "--quiet", *goal], cwd=temp_directory, check=True)
        shutil.move(Path(temp_directory, "lib"), directory)
