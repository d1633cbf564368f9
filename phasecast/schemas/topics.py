"""Topic names, without the `prefix` setting."""

from phasecast.schemas.metrics import Message

TOPIC_BY_TYPE = {
    "window": "windows",
    "change": "changes",
    "label": "labels",
    "forecast": "forecasts",
    "app_window": "app-windows",
    "run_profile": "app-windows",
    "application": "applications",
    "family": "families",
    "dead_letter": "dead-letters",
    "spark_run": "spark-runs",
}
SPARK_LOGS, SPARK_RUNS = "spark-logs", TOPIC_BY_TYPE["spark_run"]
CHECKPOINT_TOPIC_SUFFIX = "-checkpoints"


def get_topic(message_type: type[Message]) -> str:
    """Get the topic to which messages of `message_type` are published."""
    return TOPIC_BY_TYPE[str(message_type.__struct_config__.tag)]


def get_checkpoint_topic(stage: str) -> str:
    """Get the changelog topic of the processor named `stage`."""
    return stage + CHECKPOINT_TOPIC_SUFFIX
