"""The allow-list of settings. Spark's properties also hold keys and passwords."""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import astuple

from phasecast.readers.spark.events import SessionProperties
from phasecast.schemas.findings import ClusterManager

_SQL_SETTINGS = SessionProperties.__struct_encode_fields__[4:]  # the first four identify the work
_CORE_SETTINGS = (
    "spark.cores.max",
    "spark.default.parallelism",
    "spark.driver.cores",
    "spark.driver.instances",
    "spark.driver.memory",
    "spark.driver.memoryOverhead",
    "spark.dynamicAllocation.enabled",
    "spark.dynamicAllocation.maxExecutors",
    "spark.dynamicAllocation.minExecutors",
    "spark.executor.cores",
    "spark.executor.instances",
    "spark.executor.memory",
    "spark.executor.memoryOverhead",
    "spark.io.compression.codec",
    "spark.memory.fraction",
    "spark.memory.offHeap.enabled",
    "spark.memory.offHeap.size",
    "spark.memory.storageFraction",
    "spark.rdd.compress",
    "spark.reducer.maxSizeInFlight",
    "spark.serializer",
    "spark.shuffle.compress",
    "spark.shuffle.file.buffer",
    "spark.speculation",
    "spark.task.cpus",
)
_SCALAR_VALUE = re.compile(r"-?[\w.]{1,80}", re.ASCII)
_MANAGER_BY_PREFIX: dict[str, ClusterManager] = {
    "local-cluster": "standalone",
    "local": "local",
    "spark://": "standalone",
    "yarn": "yarn",
    "k8s://": "kubernetes",
}


def detect_manager(properties: Mapping[str, object]) -> ClusterManager:
    """Return the kind of cluster that `spark.master` names in `properties`."""
    master = str(properties.get("spark.master"))
    matches = (kind for prefix, kind in _MANAGER_BY_PREFIX.items() if master.startswith(prefix))
    return next(matches, "unknown")


def select_settings(properties: Mapping[str, object]) -> dict[str, str]:
    """Return the allow-listed entries of `properties` whose value is a number or a word."""
    return _keep_scalars((name, properties.get(name)) for name in (*_CORE_SETTINGS, *_SQL_SETTINGS))


def select_session_settings(properties: SessionProperties) -> dict[str, str]:
    """Return the settings in `properties` whose value is a number or a word."""
    return _keep_scalars(zip(_SQL_SETTINGS, astuple(properties)[4:], strict=True))


def _keep_scalars(items: Iterable[tuple[str, object]]) -> dict[str, str]:
    texts = ((name, str(value)) for name, value in items if value is not None)
    return {name: text for name, text in texts if _SCALAR_VALUE.fullmatch(text)}
