"""Telling reads of cached RDDs from reads of data sources. Spark counts both as input."""

from phasecast.readers.spark.events import StageInfo

_IN_MEMORY_SOURCES = ("ParallelCollectionRDD", "LocalCheckpointRDD")


class CacheTracker:
    """Follows which persisted RDDs have been computed.

    Attributes:
        cached_shares: By stage id, the share of the input that came from the cache. A stage that
            also reads a data source has no entry, because its tasks report one total.
    """

    def __init__(self) -> None:
        self.cached_shares: dict[int, float] = {}
        self._partition_counts: dict[int, int] = {}  # computed so far, by persisted RDD
        self._stage_ids: set[int] = set()

    def add_stage(self, stage: StageInfo) -> None:
        """Walk the lineage of a completed `stage`, and stop at each RDD that is fully cached."""
        persisted_ids = {
            rdd.rdd_id
            for rdd in stage.rdd_info
            if rdd.storage_level.use_memory or rdd.storage_level.use_disk
        }
        if not persisted_ids or stage.failure_reason or stage.stage_id in self._stage_ids:
            return
        self._stage_ids.add(stage.stage_id)
        rdds = {rdd.rdd_id: rdd for rdd in stage.rdd_info}
        parent_ids = {parent for rdd in stage.rdd_info for parent in rdd.parent_ids or ()}
        pending_ids = [rdd_id for rdd_id in rdds if rdd_id not in parent_ids]
        reads_cache = reads_source = False
        partial_share = 0.0
        while pending_ids:
            if (rdd := rdds.pop(pending_ids.pop(), None)) is None:  # visited, or behind a shuffle
                continue
            if rdd.rdd_id in persisted_ids:
                total = max(rdd.partition_count, 1)
                computed = self._partition_counts.get(rdd.rdd_id, 0)
                if computed >= total:
                    reads_cache = True
                    continue
                # take() and first() compute only some partitions. coalesce() computes all.
                is_partial = 0 < stage.task_count < stage.rdd_info[0].partition_count
                self._partition_counts[rdd.rdd_id] = (
                    computed + stage.task_count if is_partial else total
                )
                partial_share = max(partial_share, 0 if is_partial else computed / total)
            reads_source |= rdd.parent_ids == [] and rdd.name not in _IN_MEMORY_SOURCES
            pending_ids += rdd.parent_ids or ()
        if share := 1 if reads_cache and not reads_source else partial_share:
            self.cached_shares[stage.stage_id] = share

    def remove_rdd(self, rdd_id: int) -> None:
        """Record that the RDD with `rdd_id` was unpersisted."""
        self._partition_counts.pop(rdd_id, None)
