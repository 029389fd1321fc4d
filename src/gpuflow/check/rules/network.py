"""NCCL's variables name an interface that this node does not have."""

from __future__ import annotations

from ..cause import ERROR, NEVER, NODE, WARNING, Fault, cause
from ..facts import Network
from .view import View


def _selected(setting: str, names: tuple[str, ...]) -> list[str]:
    """Return the names that an NCCL setting selects.

    The setting lists prefixes, each with an optional `:port`. A leading `^` excludes them, and `=` requires exact
    names.
    """
    excludes = setting.startswith("^")
    is_exact = setting[excludes:].startswith("=")
    entries = [entry.split(":") for entry in setting[excludes + is_exact :].split(",") if entry.partition(":")[0]]

    def is_listed(name: str, port: str) -> bool:
        return any(
            (name == prefix if is_exact else name.startswith(prefix)) and (not port or rest[:1] in ([], [""], [port]))
            for prefix, *rest in entries
        )

    return [name for name in names if not entries or is_listed(*name.partition(":")[::2]) != excludes]


def _network(view: View) -> Network | None:
    network = view.facts.network
    return network if network and network.spans_nodes and view.expected.vendor != "intel" else None


@cause(
    "nccl-wrong-interface",
    "NCCL or Gloo uses a network interface that does not exist, or that does not reach the other nodes.",
    "Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to an interface that `ip -brief address` shows on every node, "
    "or unset them.",
    kubernetes="Unset NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME, or set them to `eth0`, because a pod does not have "
    "the node's interfaces.",
    how_to_confirm="The job works on one node, and NCCL_DEBUG=INFO shows an interface that other nodes cannot reach.",
    stops=NEVER,
)
def nccl_wrong_interface(view: View) -> Fault | None:
    """In a multi-node job, NCCL_SOCKET_IFNAME matches no interface. This is only a warning if it matches just the
    loopback interface, or if there is no rendezvous address to show that the job's processes will connect to each
    other."""
    network, setting = _network(view), view.env.get("NCCL_SOCKET_IFNAME", "")
    if not network or not network.interfaces or len(setting) < 2:  # NCCL ignores a single character
        return None
    selected = _selected(setting, network.interfaces)
    if selected not in ([], ["lo"]):
        return None
    evidence = [view.variable("NCCL_SOCKET_IFNAME"), f"the interfaces are {', '.join(network.interfaces)}"]
    message = f"NCCL_SOCKET_IFNAME matches {'only the loopback' if selected else 'no'} interface on this node."
    return Fault(message, evidence, severity=ERROR if network.has_process_group and not selected else WARNING)


@cause(
    "rdma-misconfigured",
    "InfiniBand, RoCE or EFA is missing, down or misconfigured on the node.",
    "Compare NCCL_IB_HCA and NCCL_IB_GID_INDEX with `ibv_devinfo` and `show_gids`. NCCL_IB_DISABLE=1 falls back to "
    "TCP, which is slower.",
    blame=NODE,
    kubernetes="Request the cluster's RDMA resource for the pod, and compare NCCL_IB_HCA and NCCL_IB_GID_INDEX with "
    "`ibv_devinfo` in it. NCCL_IB_DISABLE=1 falls back to TCP, which is slower.",
    how_to_confirm="The job works with NCCL_IB_DISABLE=1.",
    stops=NEVER,
)
def rdma_misconfigured(view: View) -> Fault | None:
    """In a multi-node job, NCCL_IB_HCA matches no active port. NCCL then falls back to TCP, so this is only a warning
    unless NCCL_NET=IB forbids the fallback."""
    network, setting, transport = _network(view), view.env.get("NCCL_IB_HCA"), view.env.get("NCCL_NET", "").lower()
    is_off = view.env.get("NCCL_IB_DISABLE", "0") != "0" or transport not in ("", "ib")
    if not network or not setting or is_off or _selected(setting, network.active_ports):
        return None
    evidence = [view.variable("NCCL_IB_HCA"), f"the active ports are: {', '.join(network.active_ports) or 'none'}"]
    severity = ERROR if transport and network.has_process_group else WARNING
    return Fault("NCCL_IB_HCA matches no active RDMA port on this node.", evidence, severity=severity)
