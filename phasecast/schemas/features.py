"""The features of an observation window."""

from msgspec import Struct


class Features(Struct, kw_only=True, frozen=True, gc=False):
    """Host values are means over hosts. YARN's are for the whole cluster, at the window's end.

    A working host has at least 20% CPU plus I/O wait, or half of the busiest host's. A peak is the
    cluster's own, and halves in 15 minutes. A worker is any container but an application's master.
    A dormant application has had no worker for a minute, and no poll has given its type.

    Attributes:
        cpu_pct: User plus system CPU time.
        iowait_pct: CPU time spent waiting for I/O.
        mem_active_bytes: Active memory.
        mem_active_pct: Active memory over total memory.
        net_read_bytes_per_s: Network traffic received.
        net_write_bytes_per_s: Network traffic sent.
        disk_read_bytes_per_s: Disk reads.
        disk_write_bytes_per_s: Disk writes.
        cpu_imbalance_pct: The standard deviation of `cpu_pct` between hosts.
        busiest_host_pct: The maximum over hosts of CPU time plus I/O wait.
        first_cpu_pct: Each host's first sample of `cpu_pct`.
        last_cpu_pct: Each host's last sample of `cpu_pct`.
        lowest_cpu_pct: Each host's lowest sample of `cpu_pct`.
        highest_cpu_pct: Each host's highest sample of `cpu_pct`.
        first_net_read_bytes_per_s: Each host's first sample of `net_read_bytes_per_s`.
        last_net_read_bytes_per_s: Each host's last sample of `net_read_bytes_per_s`.
        lowest_net_read_bytes_per_s: Each host's lowest sample of `net_read_bytes_per_s`.
        highest_net_read_bytes_per_s: Each host's highest sample of `net_read_bytes_per_s`.
        first_disk_write_bytes_per_s: Each host's first sample of `disk_write_bytes_per_s`.
        last_disk_write_bytes_per_s: Each host's last sample of `disk_write_bytes_per_s`.
        lowest_disk_write_bytes_per_s: Each host's lowest sample of `disk_write_bytes_per_s`.
        highest_disk_write_bytes_per_s: Each host's highest sample of `disk_write_bytes_per_s`.
        last_mem_active_pct: Each host's last sample of `mem_active_pct`.
        working_cpu_pct: `cpu_pct` of the working hosts.
        working_iowait_pct: `iowait_pct` of the working hosts.
        working_first_cpu_pct: `first_cpu_pct` of the working hosts.
        working_last_cpu_pct: `last_cpu_pct` of the working hosts.
        working_lowest_cpu_pct: `lowest_cpu_pct` of the working hosts.
        cpu_of_peak: `working_cpu_pct` over its peak.
        net_of_peak: The working hosts' network reads plus writes, over their peak.
        last_net_of_peak: Their last sample of network reads, over the peak of network reads.
        disk_read_of_peak: The working hosts' disk reads, over their peak.
        disk_write_of_peak: The working hosts' disk writes, over their peak.
        last_disk_write_of_peak: Their last sample of disk writes, over the same peak.
        quiet_s: The time since the working hosts exceeded 15% CPU plus I/O wait, or 1 MB/s.
        containers_started: The containers that started in the window.
        start_delay_ms: Their mean time from allocation to running.
        start_delay_rsd: The standard deviation of that time, over its mean.
        containers_finished: The containers that finished in the window.
        run_time_ms: Their mean run time.
        run_time_rsd: The standard deviation of that time, over its mean.
        running_containers: Running containers, including masters.
        pending_containers: Containers that are requested and not allocated.
        apps_started: The applications that started in the window.
        apps_finished: The applications that finished in the window.
        since_app_finished_s: The time since an application finished.
        since_worker_started_s: The time since a worker started.
        since_worker_finished_s: The time since a worker finished.
        mapreduce_apps: Running MapReduce jobs.
        mapreduce_age_s: The age of the newest of `mapreduce_apps`.
        mapreduce_working_s: The time since its first worker started.
        mapreduce_workers: The workers of `mapreduce_apps`.
        mapreduce_peak_workers: The sum of each one's highest number of workers.
        mapreduce_progress_pct: The progress of the MapReduce job with the most workers.
        spark_apps: Running Spark applications.
        spark_age_s: The age of the newest of `spark_apps`.
        spark_working_s: The time since its first worker started.
        spark_workers: The workers of `spark_apps`.
        spark_peak_workers: The sum of each one's highest number of workers.
        untyped_apps: Applications whose type YARN has not reported yet.
        untyped_age_s: The age of the newest of `untyped_apps`.
        untyped_working_s: The time since its first worker started.
        untyped_workers: The workers of `untyped_apps`.
        untyped_peak_workers: The sum of each one's highest number of workers.
        other_apps: Applications of another type, and dormant ones.
        other_workers: The workers of `other_apps`.
        unattributed_workers: Workers in YARN's total, but in no visible application.
        map_workers: The workers of MapReduce jobs whose progress implies the map phase.
        shuffle_workers: The same for the shuffle.
        reduce_workers: The same for the reduce phase.
        spark_task_workers: The workers of Spark applications that are past their startup.
        working_apps: The applications that have workers in those four counts.
        spark_mean_working_s: Those Spark applications' time since their first worker, weighted by
            workers.
        mapreduce_lead_of_peak: For the MapReduce job with the most workers, their share of its
            peak.
        mapreduce_stalled_s: The time since that job's progress changed.
        mapreduce_paused_at_half: 1 if that job's progress has been exactly 50%, and otherwise 0.
        mapreduce_launch_pct: That job's progress when it last gained a worker.
        newest_net_read_bytes: A host's network reads since the newest application's first worker.
        newest_disk_write_bytes: A host's disk writes since then.
        spark_net_read_bytes: A host's network reads since the oldest Spark application's first
            worker.
        spark_disk_write_bytes: A host's disk writes since then.
        newest_net_peak_s: The integral of `net_of_peak` since the newest application's first
            worker.
        newest_disk_write_peak_s: The same integral of `disk_write_of_peak`.
        spark_net_peak_s: The integral of `net_of_peak` since the oldest Spark application's first
            worker.
        spark_disk_write_peak_s: The same integral of `disk_write_of_peak`.
    """

    cpu_pct: float | None = None
    iowait_pct: float | None = None
    mem_active_bytes: float | None = None
    mem_active_pct: float | None = None
    net_read_bytes_per_s: float | None = None
    net_write_bytes_per_s: float | None = None
    disk_read_bytes_per_s: float | None = None
    disk_write_bytes_per_s: float | None = None
    cpu_imbalance_pct: float | None = None
    busiest_host_pct: float | None = None
    first_cpu_pct: float | None = None
    last_cpu_pct: float | None = None
    lowest_cpu_pct: float | None = None
    highest_cpu_pct: float | None = None
    first_net_read_bytes_per_s: float | None = None
    last_net_read_bytes_per_s: float | None = None
    lowest_net_read_bytes_per_s: float | None = None
    highest_net_read_bytes_per_s: float | None = None
    first_disk_write_bytes_per_s: float | None = None
    last_disk_write_bytes_per_s: float | None = None
    lowest_disk_write_bytes_per_s: float | None = None
    highest_disk_write_bytes_per_s: float | None = None
    last_mem_active_pct: float | None = None
    working_cpu_pct: float | None = None
    working_iowait_pct: float | None = None
    working_first_cpu_pct: float | None = None
    working_last_cpu_pct: float | None = None
    working_lowest_cpu_pct: float | None = None
    cpu_of_peak: float | None = None
    net_of_peak: float | None = None
    last_net_of_peak: float | None = None
    disk_read_of_peak: float | None = None
    disk_write_of_peak: float | None = None
    last_disk_write_of_peak: float | None = None
    quiet_s: float | None = None
    containers_started: float | None = None
    start_delay_ms: float | None = None
    start_delay_rsd: float | None = None
    containers_finished: float | None = None
    run_time_ms: float | None = None
    run_time_rsd: float | None = None
    running_containers: float | None = None
    pending_containers: float | None = None
    apps_started: float | None = None
    apps_finished: float | None = None
    since_app_finished_s: float | None = None
    since_worker_started_s: float | None = None
    since_worker_finished_s: float | None = None
    mapreduce_apps: float | None = None
    mapreduce_age_s: float | None = None
    mapreduce_working_s: float | None = None
    mapreduce_workers: float | None = None
    mapreduce_peak_workers: float | None = None
    mapreduce_progress_pct: float | None = None
    spark_apps: float | None = None
    spark_age_s: float | None = None
    spark_working_s: float | None = None
    spark_workers: float | None = None
    spark_peak_workers: float | None = None
    untyped_apps: float | None = None
    untyped_age_s: float | None = None
    untyped_working_s: float | None = None
    untyped_workers: float | None = None
    untyped_peak_workers: float | None = None
    other_apps: float | None = None
    other_workers: float | None = None
    unattributed_workers: float | None = None
    map_workers: float | None = None
    shuffle_workers: float | None = None
    reduce_workers: float | None = None
    spark_task_workers: float | None = None
    working_apps: float | None = None
    spark_mean_working_s: float | None = None
    mapreduce_lead_of_peak: float | None = None
    mapreduce_stalled_s: float | None = None
    mapreduce_paused_at_half: float | None = None
    mapreduce_launch_pct: float | None = None
    newest_net_read_bytes: float | None = None
    newest_disk_write_bytes: float | None = None
    spark_net_read_bytes: float | None = None
    spark_disk_write_bytes: float | None = None
    newest_net_peak_s: float | None = None
    newest_disk_write_peak_s: float | None = None
    spark_net_peak_s: float | None = None
    spark_disk_write_peak_s: float | None = None


FEATURES = Features.__struct_fields__
HOST_FEATURES = FEATURES[: FEATURES.index("containers_started")]  # those that need no YARN data
SAMPLED_FEATURES = ("cpu_pct", "net_read_bytes_per_s", "disk_write_bytes_per_s")
AGGREGATIONS = ("first", "last", "lowest", "highest")  # the prefixes of `SAMPLED_FEATURES`

PAPER_FEATURES = {  # the paper's name for each of its ten
    "containers_started": "numContStarted",
    "start_delay_ms": "meanStarted",
    "start_delay_rsd": "rsdStarted",
    "containers_finished": "numContFinished",
    "run_time_ms": "meanFinished",
    "run_time_rsd": "rsdFinished",
    "cpu_pct": "avgCPU",
    "mem_active_bytes": "avgActiveMem",
    "net_read_bytes_per_s": "avgNetRead",
    "net_write_bytes_per_s": "avgNetWrite",
}

# The features of the change detector and the analytic window, each with a floor on its standard
# deviation, so that a step from 0.1% to 0.2% CPU is not significant.
MIN_STD = {
    "containers_started": 0.1,
    "start_delay_ms": 10,
    "start_delay_rsd": 0.05,
    "containers_finished": 0.1,
    "run_time_ms": 100,
    "run_time_rsd": 0.05,
    "cpu_pct": 2,
    "mem_active_bytes": 20e6,
    "net_read_bytes_per_s": 50e3,
    "net_write_bytes_per_s": 50e3,
    "iowait_pct": 1,
    "disk_read_bytes_per_s": 500e3,
    "disk_write_bytes_per_s": 500e3,
    "running_containers": 0.3,
}
CHANGE_DETECTION_FEATURES = tuple(MIN_STD)
