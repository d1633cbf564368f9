"""The windows of several variants of one cluster's messages, from one pass over them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import median

from phasecast.processors.window import WindowProcessor
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.metrics import ContainerEvent, Metric, YarnGauges
from phasecast.schemas.results import Window
from phasecast.training.augmentation import (
    Augmentation,
    Augmenter,
    draw_augmentation,
    draw_shift_ms,
)
from phasecast.training.time_map import TimeMap
from phasecast.training.views import View

Records = Iterable[tuple[int, Sequence[Metric]]]  # each with its arrival time

_MAX_VARIANT_COUNT = 8  # besides the original
_MAX_WINDOW_COUNT, _MAX_MESSAGE_COUNT = 24_000, 3_000_000  # in all variants


@dataclass
class VariantWindows:
    """The `windows` of each variant, and the `message_counts` of the original by type."""

    windows: list[list[Window]]
    message_counts: Counter[type] = field(default_factory=Counter)

    @property
    def views(self) -> list[View]:
        """The views with YARN data. The log and the polls are apart only if there are both."""
        has_both = self.message_counts[ContainerEvent] and self.message_counts[YarnGauges]
        return [View.ALL, View.LOG, View.REST] if has_both else [View.ALL]


def compute_windows(
    records: Records,
    augmentations: Sequence[Augmentation],
    create_processor: Callable[[], WindowProcessor],
) -> VariantWindows:
    """Compute the windows that have host samples.

    Args:
        records: One cluster's messages.
        augmentations: The variants.
        create_processor: Builds a window processor that suits the arrival times of `records`.
    """
    variants = [(Augmenter(each), create_processor()) for each in augmentations]
    result = VariantWindows([[] for _ in variants])
    for arrival_ms, messages in records:
        result.message_counts.update(map(type, messages))
        for (augmenter, processor), windows in zip(variants, result.windows, strict=True):
            if transformed := augmenter.transform_messages(messages):
                outputs = processor.process_messages(transformed, arrival_ms)
                windows += (each for each in outputs if isinstance(each, Window) and each.hosts)
    return result


def count_variants(window_count: int, message_count: int) -> int:
    """Count the variants to add to `window_count` windows from `message_count` messages."""
    max_count = min(_MAX_WINDOW_COUNT // window_count, _MAX_MESSAGE_COUNT // message_count)
    return min(max(max_count - 1, 1), _MAX_VARIANT_COUNT)


def plan_augmentations(
    windows: Sequence[Window], views: Sequence[View], count: int, random: Random
) -> list[Augmentation]:
    """Draw the variants of one recording.

    Args:
        windows: Its original windows.
        views: Its views. Given enough variants, each has one that is only shifted.
        count: The number of variants.
        random: The source of randomness.
    """
    window_ms, end_ms = windows[0].end_ms - windows[0].start_ms, windows[-1].end_ms
    sample_count = median(
        w.spreads["cpu_pct"].count if "cpu_pct" in w.spreads else 1 for w in windows
    )
    shifted = [
        Augmentation(view, True, TimeMap(draw_shift_ms(random, window_ms)))
        for view in [*views[1:], *views[:1]][: count // 2]
    ]
    weighted_views = [View.ALL, *views]
    return shifted + [
        draw_augmentation(random, weighted_views, window_ms, end_ms, max(sample_count, 1))
        for _ in range(count - len(shifted))
    ]


def check_window_length(windows: Sequence[Window], window_ms: int, subject: str) -> None:
    """Raise PhasecastError if the `windows` of `subject` were widened beyond `window_ms`."""
    median_ms = median(window.end_ms - window.start_ms for window in windows)
    if median_ms != window_ms:
        raise PhasecastError(
            f"the sampling interval in {subject} exceeds the {window_ms / 1000:g} s window",
            f"train with --window {median_ms / 1000:g}",
        )
