"""Host samples without nmon: `python host_samples.py CLUSTER` on each node. It needs psutil."""

import socket
import sys
import time

import psutil

from phasecast.client import Client, HostSample

with Client() as client:
    psutil.cpu_times_percent()  # each call returns percentages since the previous call
    previous, previous_s = psutil.net_io_counters(), time.time()
    while True:
        time.sleep(1)
        cpu, memory = psutil.cpu_times_percent(), psutil.virtual_memory()
        network, now_s = psutil.net_io_counters(), time.time()
        elapsed_s = now_s - previous_s
        client.produce(
            HostSample(
                cluster=sys.argv[1],
                host=socket.gethostname(),
                time_ms=round(now_s * 1000),
                cpu_pct=cpu.user + cpu.system,
                mem_active_bytes=memory.active,
                mem_total_bytes=memory.total,
                net_read_bytes_per_s=(network.bytes_recv - previous.bytes_recv) / elapsed_s,
                net_write_bytes_per_s=(network.bytes_sent - previous.bytes_sent) / elapsed_s,
            )
        )
        previous, previous_s = network, now_s
