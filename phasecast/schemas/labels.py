"""The labels of phases, and of the transitions between them (Genkin and Dehne, 2019)."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import compress
from typing import Literal, Self

MAX_PAUSE_MS = 60_000  # the longest job start, job end, or interval without tasks within a phase

Basis = Literal["observed", "inferred"]  # from task counts, or from anything else


class Tag(StrEnum):
    """A window's label. Models give one probability per tag, in this order."""

    IDLE = "IDLE"
    HDMAP = "HDMAP"
    HDSHUF = "HDSHUF"
    HDRED = "HDRED"
    SPSTAGE = "SPSTAGE"
    SPSHUF = "SPSHUF"
    HDJSTART = "HDJSTART"
    HDMAPSHUFL = "HDMAPSHUFL"
    HDSHUFRED = "HDSHUFRED"
    HDJEND = "HDJEND"
    SPJSTART = "SPJSTART"
    SPSTSTART = "SPSTSTART"
    SPSTSTEND = "SPSTSTEND"
    SPJEND = "SPJEND"
    UNKNOWN = "UNKNOWN"

    @property
    def kind(self) -> Literal["workload", "transition"]:
        """Whether the tag is a phase (workload) or a transition."""
        return "transition" if self in TRANSITIONS else "workload"

    @property
    def phase(self) -> Self:
        """The phase that a transition leads into; for any other tag, itself."""
        return TRANSITIONS.get(self, self)

    @property
    def words(self) -> str:
        """The tag's display name."""
        return _DISPLAY_NAMES[self]


TAGS = tuple(Tag)
TAG_INDEX = {tag: index for index, tag in enumerate(TAGS)}

ENTRY_TRANSITIONS = {  # the transition that marks the first window of each phase
    Tag.HDMAP: Tag.HDJSTART,
    Tag.HDSHUF: Tag.HDMAPSHUFL,
    Tag.HDRED: Tag.HDSHUFRED,
    Tag.SPSTAGE: Tag.SPSTSTART,
    Tag.SPSHUF: Tag.SPSTSTEND,
}
TRANSITIONS = {transition: phase for phase, transition in ENTRY_TRANSITIONS.items()} | {
    Tag.SPJSTART: Tag.SPSTAGE,
    Tag.HDJEND: Tag.IDLE,
    Tag.SPJEND: Tag.IDLE,
}
END_TAGS = {"MAPREDUCE": Tag.HDJEND, "SPARK": Tag.SPJEND}  # by YARN's application type

_DISPLAY_NAMES = {
    Tag.IDLE: "Idle",
    Tag.HDMAP: "Map",
    Tag.HDSHUF: "Shuffle",
    Tag.HDRED: "Reduce",
    Tag.SPSTAGE: "Spark stage",
    Tag.SPSHUF: "Spark shuffle",
    Tag.HDJSTART: "MapReduce job starting",
    Tag.HDMAPSHUFL: "Map to shuffle",
    Tag.HDSHUFRED: "Shuffle to reduce",
    Tag.HDJEND: "MapReduce job ending",
    Tag.SPJSTART: "Spark job starting",
    Tag.SPSTSTART: "Spark stage starting",
    Tag.SPSTSTEND: "Spark shuffle starting",
    Tag.SPJEND: "Spark job ending",
    Tag.UNKNOWN: "Unknown",
}


def index_by_tag(probabilities: Sequence[float]) -> dict[Tag, float]:
    """Map each tag to its value in `probabilities`, which is in `TAGS` order. Zeros are omitted."""
    return dict(compress(zip(TAGS, probabilities, strict=True), probabilities))
