"""Synthetic nmon files and ResourceManager logs."""

from datetime import datetime, timedelta


def make_nmon_header(host="node1", interval=1):
    return (
        f"AAA,progname,nmon\nAAA,host,{host}\nAAA,date,14-NOV-2023\nAAA,interval,{interval}\n"
        f"CPU_ALL,CPU Total {host},User%,Sys%,Wait%,Idle%,Steal%,Busy,CPUs\n"
        f"MEM,Memory MB {host},memtotal,memfree,active,inactive\n"
        f"NET,Network I/O {host},lo-read-KB/s,eth0-read-KB/s,bond0-read-KB/s,"
        "lo-write-KB/s,eth0-write-KB/s,bond0-write-KB/s\n"
        f"DISKREAD,Disk Read KB/s {host},sda,sda1,dm-0,nvme0n1,nvme0n1p1\n"
        f"DISKWRITE,Disk Write KB/s {host},sda,sda1,dm-0,nvme0n1,nvme0n1p1\n"
    )


def make_nmon_snapshot(number, local_time=None):
    """One snapshot, whose cpu_pct is `number` % 90 + 1.5."""
    local_time = local_time or datetime(2023, 11, 14, 22, 13, 20) + timedelta(seconds=number)
    tag = f"T{number:04}"
    return (
        f"ZZZZ,{tag},{local_time:%H:%M:%S},{local_time.strftime('%d-%b-%Y').upper()}\n"
        f"CPU_ALL,{tag},{number % 90}.0,1.5,2.5,5.0,0.0,,8\n"
        f"MEM,{tag},1000.0,100.0,250.0,50.0\n"
        f"NET,{tag},500.0,10.0,10.0,500.0,20.0,20.0\n"
        f"DISKREAD,{tag},1.0,1.0,1.0,2.0,2.0\n"
        f"DISKWRITE,{tag},30.0,30.0,30.0,4.0,4.0\n"
        f"UARG,{tag},1,java,java -Dpassword=hunter2\n"
    )


def make_nmon_file(snapshots=6, host="node1"):
    return make_nmon_header(host) + "".join(map(make_nmon_snapshot, range(1, snapshots + 1)))


def make_yarn_line(local_time, text):
    timestamp = local_time.isoformat(" ", "milliseconds")[:23].replace(".", ",")
    return (
        f"{timestamp} INFO org.apache.hadoop.yarn.server.resourcemanager.RMContainerImpl: {text}\n"
    )


def make_container_transition(local_time, number, old_state, new_state, epoch=""):
    container = f"container_{epoch}1_0001_01_{number:06}"
    return make_yarn_line(
        local_time, f"{container} Container Transitioned from {old_state} to {new_state}"
    )
