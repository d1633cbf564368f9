"""Twenty-four PySpark workloads modeled on HiBench's, indexed by name."""

from lab.workloads import graph, micro, ml, sql

WORKLOADS = {
    workload.__name__.removeprefix("run_"): workload
    for workload in (*micro.WORKLOADS, *sql.WORKLOADS, *ml.WORKLOADS, *graph.WORKLOADS)
}
