"""Supervision of nmon: one process and one file per day, restarted whenever it exits."""

import logging
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from phasecast.schemas.errors import PhasecastError

log = logging.getLogger(__name__)

_DAY_S = 86_400
RETENTION_DAYS = 7


class NmonProcess:
    """An nmon daemon that writes UTC timestamps, whatever the host's time zone.

    Args:
        directory: Where nmon writes its files.
        interval_s: The sampling interval.
    """

    def __init__(self, directory: Path, interval_s: int) -> None:
        if not shutil.which("nmon"):
            raise PhasecastError("nmon is not installed", "install your system's nmon package")
        directory.mkdir(parents=True, exist_ok=True)
        self._directory, self._interval_s = directory, interval_s
        self._pid_file = directory / ".nmon.pid"  # a collector adopts its nmon after SIGKILL
        self._pid = int(self._pid_file.read_text() or 0) if self._pid_file.exists() else 0

    def ensure_running(self) -> None:
        """Start nmon unless it is running, after deleting files older than `RETENTION_DAYS`."""
        if self._is_running():
            return
        for old_path in self._directory.glob("phasecast-*.nmon"):
            if old_path.stat().st_mtime < time.time() - RETENTION_DAYS * _DAY_S:
                old_path.unlink()
        path = self._directory / time.strftime("phasecast-%Y%m%d-%H%M%S.nmon", time.gmtime())
        count = max(_DAY_S // self._interval_s, 2)
        command = ["nmon", "-F", str(path), "-s", str(self._interval_s), "-c", str(count), "-p"]
        env = {"PATH": os.environ["PATH"], "TZ": "UTC"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=env, text=True) as parent:
            output = parent.stdout.readline().strip() if parent.stdout else ""
        if not output.isdecimal():
            raise PhasecastError(f"nmon did not start: it printed {output!r}, expected its pid")
        self._pid = int(output)
        self._pid_file.write_text(output)
        log.info("started nmon, writing %s", path)

    def close(self) -> None:
        """Stop nmon."""
        if self._is_running():
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGUSR2)  # nmon's signal for a clean exit

    def _is_running(self) -> bool:
        try:
            arguments = Path(f"/proc/{self._pid}/cmdline").read_bytes()
        except OSError:
            return False
        return os.fsencode(self._directory / "phasecast-") in arguments
