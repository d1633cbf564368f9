"""Selection of the device columns to sum, so that no byte is counted twice."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

_AGGREGATE_INTERFACE = re.compile(r"(?:nm-)?(?:bond|team)[^.]*$")
_VIRTUAL_INTERFACE = re.compile(
    # Loopback, aggregates and bridges
    r"lo\d*$|(?:nm-)?(?:bond|team|bridge)|(?:c|cloud|fw|lxd|vir|vm|xen)?br[\d-]|(?:lxd|vir|vm)br"
    r"|ovs-|ovn-|ovirtmgmt|datapath"
    # Containers and virtual machines
    r"|veth|docker|podman|cni|flannel|cali|cilium|lxc|kube-|weave|antrea|nodelocaldns"
    r"|(?:eni|gke|azv)[0-9a-f]{11}$|[0-9a-f]{15}$|vnet|vmnet|vboxnet|vif\d|q(?:br|vb|vo|[rg]-)"
    r"|fw(?:ln|pr)"
    # Tunnels
    r"|tun|tap|wg\d|vxlan|genev|gre|erspan|sit\d|ip6?_?(?:tnl|gre|vti)|vti|ipsec|tailscale"
    # VLANs, aliases, SR-IOV representors and failover members
    r"|(?:mac|ip)?vlan|macvtap|ifb|dummy|.*[.:]\d+$|.*pf\d+vf\d+$|.*n(?:sby|pri)$"
)
# With Azure's accelerated networking, the synthetic ethN includes its virtual function's traffic.
_AZURE_VIRTUAL_FUNCTION = re.compile(r"enP\d+(?:p0)?s\d+(?:np\d+)?$")
_VIRTUAL_DISK = re.compile(
    r"dm-|md\d|md_|loop|z?ram\d|drbd|bcache|cas\d+-|zd\d|asm[/!-]|Vx(?:VM|DMP)"
    r"|mpath|emcpower|hdiskpower|vpath|sddlm|dlmfdrv"  # multipath devices repeat their paths
)
_PARTITION = re.compile(r"(.*\d)p\d+|(\D*[a-z])\d+")
_NVME_PATH = re.compile(r"(nvme\d+)c\d+(n\d+)")


def select_interfaces(names: Sequence[str], patterns: Sequence[str] | None) -> list[int]:
    """Return the indices of the `names` that match `patterns`, or else of the physical ones."""
    if patterns:
        return [i for i, name in enumerate(names) if any(fnmatchcase(name, p) for p in patterns)]
    has_synthetic = any(re.fullmatch(r"eth\d+", name) for name in names)
    physical = [
        i
        for i, name in enumerate(names)
        if not _VIRTUAL_INTERFACE.match(name)
        and not (has_synthetic and _AZURE_VIRTUAL_FUNCTION.match(name))
    ]
    return physical or [i for i, name in enumerate(names) if _AGGREGATE_INTERFACE.match(name)]


def select_disks(names: Sequence[str], all_names: Sequence[str]) -> list[int]:
    """Return the indices of the whole disks in `names`. `all_names` spans all disk sections."""
    known_names = set(all_names)
    return [
        i
        for i, name in enumerate(names)
        if not _VIRTUAL_DISK.match(name) and _get_parent_name(name) not in known_names
    ]


def _get_parent_name(name: str) -> str | None:
    """Return the disk that would include the traffic of `name`, a partition or an NVMe path."""
    if match := _NVME_PATH.fullmatch(name):
        return match[1] + match[2]
    match = _PARTITION.fullmatch(name)
    return (match[1] or match[2]) if match else None
