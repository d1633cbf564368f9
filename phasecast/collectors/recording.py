"""The source of past nmon files, ResourceManager logs and saved messages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from phasecast.collectors.source import Source
from phasecast.readers.merge import merge_recordings
from phasecast.readers.recording import InputFile
from phasecast.schemas.metrics import Metric


@dataclass
class RecordingSource(Source):
    """Reads files to their end, merged in event-time order.

    Attributes:
        files: The files to read.
        cluster: The cluster name of the messages.
        has_peers: Whether other collectors may be sending the cluster's other files.
    """

    files: Sequence[InputFile]
    cluster: str
    has_peers: bool = False
    is_history = True

    def poll(self) -> Iterator[list[Metric]]:
        return merge_recordings(self.files, self.cluster)
