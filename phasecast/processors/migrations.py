"""Conversions from each snapshot version to the next.

They describe released formats, so they spell out their names and import none from current code.
"""

from phasecast.processors.snapshots import Document

_V1_FEATURES = """
    cpu_pct iowait_pct mem_active_bytes mem_active_pct net_read_bytes_per_s net_write_bytes_per_s
    disk_read_bytes_per_s disk_write_bytes_per_s cpu_imbalance_pct first_cpu_pct last_cpu_pct
    lowest_cpu_pct highest_cpu_pct first_net_read_bytes_per_s last_net_read_bytes_per_s
    lowest_net_read_bytes_per_s highest_net_read_bytes_per_s first_disk_write_bytes_per_s
    last_disk_write_bytes_per_s lowest_disk_write_bytes_per_s highest_disk_write_bytes_per_s
    last_mem_active_pct containers_started start_delay_ms start_delay_rsd containers_finished
    run_time_ms run_time_rsd running_containers pending_containers apps_started apps_finished
    since_app_finished_s since_worker_started_s since_worker_finished_s mapreduce_apps
    mapreduce_age_s mapreduce_working_s mapreduce_workers mapreduce_peak_workers
    mapreduce_progress_pct spark_apps spark_age_s spark_working_s spark_workers spark_peak_workers
    untyped_apps untyped_age_s untyped_working_s untyped_workers untyped_peak_workers other_apps
    other_workers newest_net_read_bytes newest_disk_write_bytes spark_net_read_bytes
    spark_disk_write_bytes
"""
_V1_DETECTION_FEATURES = """
    containers_started start_delay_ms start_delay_rsd containers_finished run_time_ms run_time_rsd
    cpu_pct mem_active_bytes net_read_bytes_per_s net_write_bytes_per_s iowait_pct
    disk_read_bytes_per_s disk_write_bytes_per_s running_containers
"""
_V1_TAGS = """
    IDLE HDMAP HDSHUF HDRED SPSTAGE SPSHUF HDJSTART HDMAPSHUFL HDSHUFRED HDJEND SPJSTART SPSTSTART
    SPSTSTEND SPJEND UNKNOWN
"""
_V1_SAMPLE_COLUMNS = """
    host_index time_ms interval_ms cpu_pct iowait_pct mem_active_bytes mem_total_bytes
    net_read_bytes_per_s net_write_bytes_per_s disk_read_bytes_per_s disk_write_bytes_per_s
"""
_V1_SOURCE_FIELDS = """
    index first_time_ms watermark_ms last_time_ms last_step_ms interval_ms last_arrival_ms final
"""


def migrate_window_v1(document: Document) -> Document:
    """Convert the window processor's `document` from version 1 to 2."""
    states = {key: _convert_window_state(state) for key, state in document["by_name"].items()}
    return _build_snapshot(document, states, samples=_V1_SAMPLE_COLUMNS.split())


def migrate_label_v1(document: Document) -> Document:
    """Convert the label processor's `document` from version 1 to 2."""
    states = {
        key: _rename_fields(
            state,
            heard_ms="last_arrival_ms",
            rows="history",
            belief="posterior",
            model="model_version",
            changing="in_transition",
        )
        | {"classifier_label": state["label"]}
        for key, state in document["by_name"].items()
    }
    statistics = [
        f"{feature}.{statistic}"
        for statistic in ("count", "variance")
        for feature in _V1_DETECTION_FEATURES.split()
    ]
    history = [*_V1_FEATURES.split(), "hosts", *statistics]
    return _build_snapshot(document, states, history=history, posterior=_V1_TAGS.split())


def migrate_forecast_v1(document: Document) -> Document:
    """Convert the forecast processor's `document` from version 1 to 2."""
    states = {
        key: _rename_fields(
            state,
            heard_ms="last_arrival_ms",
            memory="lstm_state",
            model="model_version",
            expected="predicted_label",
            miss_share="miss_rate",
            unknown_share="unknown_rate",
            flip_share="label_change_rate",
        )
        for key, state in document["by_name"].items()
    }
    return _build_snapshot(document, states)


def _convert_window_state(state: Document) -> Document:
    yarn = _rename_fields(state["yarn"], ended_ms="tombstones")
    has_log, time_ms = yarn.pop("has_log"), max(state["closed_ms"], 0)
    yarn |= {"last_log_ms": time_ms if has_log else None, "has_polls": bool(yarn["gauges"])}
    yarn["apps"] = {
        app_id: _rename_fields(
            app, working_ms="first_worker_ms", workers="worker_count", moved="transferred_bytes"
        )
        | {"has_log": has_log, "last_seen_ms": time_ms, "last_worker_ms": app["working_ms"]}
        for app_id, app in yarn["apps"].items()
    }
    return {
        "last_arrival_ms": state["heard_ms"],
        "watermark": {
            "sources": {
                name: dict(zip(_V1_SOURCE_FIELDS.split(), values, strict=True))
                for name, values in state["sources"].items()
            },
            "next_source_index": state["sources_seen"],
            "last_closed_end_ms": state["closed_ms"],
            "resumed_ms": state["resumed_ms"],
        },
        "buffer": {
            "pane_ms": state["slot_ms"],
            "window_ms": state["width_ms"],
            "panes": {
                end_ms: {
                    "opened_ms": pane["opened_ms"],
                    "samples": pane["rows"],
                    "events": pane["events"],
                }
                for end_ms, pane in state["slots"].items()
            },
            "message_count": state["held"],
        },
        "yarn": yarn,
    }


def _build_snapshot(v1_store: Document, states: Document, **columns: list[str]) -> Document:
    store = {"states": states, "next_eviction_ms": v1_store["sweep_ms"]}
    return {"columns": columns, "state": store}


def _rename_fields(document: Document, **new_names: str) -> Document:
    return {new_names.get(name, name): value for name, value in document.items()}
