"""The messages of NCCL, Gloo, UCX and NVSHMEM about the links between GPUs and between nodes."""

from ..error_phrases import nccl_errors
from ..host_readers import read_nvls_binding
from ..signature import CERTAIN, LIKELY, POSSIBLE, SUPPORTING, SYMPTOM, signature

_NVLS = "nvls-multicast-broken fabric-manager-not-ready"
_UNREACHABLE = "{No route to host|Network is unreachable|Connection timed out}"

SIGNATURES = (
    # NCCL's bootstrap.cc and transports, and Gloo's transport/tcp/device.cc.
    signature(
        CERTAIN,
        "nccl-wrong-interface",
        "no socket interface found",
        "NET/Socket : {no interface found|No usable listening interface found}",
        "NET/IB : No IP interface found",
        "No interface found in the same subnet as remote address",
        "verify NCCL_OOB_NET_IFNAME",
        "{ifa|rp} != nullptr. Unable to find address for",
        "device.cc:# Unable to find {address|interface} for",
        "ss1.ss_family == ss2.ss_family",
    ),
    # NCCL's misc/socket.cc, from 2.4 on. A connection that closes later means only that the peer has died.
    signature(
        LIKELY,
        "nccl-wrong-interface",
        "{socketStartConnect|socketPollConnect}: {Connect to|to} * {failed|returned * errno}",
        "{NCCL WARN|Last error:} {|Net :} Connect to * failed",
        "{socketStartConnect|socketPollConnect} ... exceeded {retries|timeouts|error retry count}",
        "socketPollConnect poll() returned",
        "Gloo connectFullMesh failed",
        "failed to connect, willRetry=0",
        "gloo/transport/tcp/pair.cc:#] connect",
        not_followed_by=["ion"],
    ),
    # Healthy ranks retry after "Connection refused", until their peer listens.
    signature(POSSIBLE, "nccl-wrong-interface", f"connect {{|to *}} returned {_UNREACHABLE}, retrying"),
    signature(
        SUPPORTING,
        "nccl-wrong-interface",
        "Using the loopback address as fallback",
        "NCCL INFO Bootstrap : Using {lo:127|docker0|virbr0|[0]lo:127|[0]docker0}",
    ),
    # NCCL's transport/net_ib and misc/ibvwrap.cc.
    signature(
        CERTAIN,
        "rdma-misconfigured",
        "Call to ibv_modify_qp failed",
        "Call to ibv_reg_{mr|mr_iova2|dmabuf_mr} failed with error {Invalid argument|Bad address}",
        "Call to ibv_create_{cq|qp} failed with error Invalid argument",
        "Try selecting NICs of only one link type",
        "mlx5dv_create_qp failed to create QP",
        "Peermem is not supported, and device",
    ),
    # These also follow the death of a peer.
    signature(
        LIKELY,
        "rdma-misconfigured nccl-wrong-interface",
        "NET/IB{|/GIN} : Got completion {from peer|with error}",
        "NET/IB: Got CQE with error",
        "NET/IB : * async fatal event",
        "Transport retry {count|counter} exceeded",
        "IBV_WC_RETRY_EXC_ERR",
        fix="On RoCE, set NCCL_IB_GID_INDEX to the RoCE v2 entry of `show_gids`, often 3. List only connected ports "
        "in NCCL_IB_HCA. NCCL_IB_DISABLE=1 falls back to TCP, which is slower. If a peer died first, read its log.",
    ),
    signature(
        LIKELY,
        "rdma-misconfigured nccl-wrong-interface",
        "Error: network {IB|AWS Libfabric|Libfabric|OFI|gIB|IBext #} not found",
        "Failed to initialize any NET plugin",
    ),
    # The job may fall back to TCP, although it was meant to use an RDMA device.
    signature(
        POSSIBLE,
        "rdma-misconfigured",
        "NET/IB : Unable to {open|query} device",
        "Call to ibv_{open_device|alloc_pd|query_gid} failed",
        "NCCL_IB_HCA set to ... NET/IB : No device found",
        "failed in ncclIbRoceGetVersionNum",
        "network {device|devices} ... not available, please use one or more of",  # UCX
        "could not insert 'nvidia_peermem'",
        "init failed for {transport: IBGDA|remote transport}",  # NVSHMEM
    ),
    # aws-ofi-nccl, UCX and NVSHMEM.
    signature(
        LIKELY,
        "rdma-misconfigured memlock-too-low",
        "NET/OFI {Unable to|Could not|Couldn't} register {memory|dummy buffer}",
        "NET/OFI Couldn't open {a fabric|CQ|AV}",
        "UCX ERROR ibv_{reg_mr|reg_dmabuf_mr|create_cq}",
        "Unable to register memory for IBGDA transport",
        fix="Raise the limit on locked memory (`ulimit -l unlimited`), and upgrade libfabric, aws-ofi-nccl or UCX to "
        "releases that are compatible with this NCCL and driver. GPUDirect also needs `nvidia-peermem` or DMA-BUF on "
        "the node.",
    ),
    signature(
        LIKELY,
        "rdma-misconfigured",
        "NET/OFI Request * completed with error",
        "GDR disabled on GDR-supported instance type",
        "EFA provider requires at least libfabric version",
        "UCX ERROR ibv_create_ah",
        "no active messages transport to",
        "no usable transports/devices (asked",
        "building transport map failed",
        "Unable to initialize any transports",
        "no active IB device {found|that supports}",
        "non-zero status: # Unable to create ah",
    ),
    # Every node without RDMA prints these.
    signature(
        SUPPORTING,
        "rdma-misconfigured",
        "NET/IB : No device found",
        "Failed to open libibverbs.so",
        "aws-ofi-nccl initialization failed",
        "neither nv_peer_mem, or nvidia_peermem detected",
    ),
    # NCCL's transport/nvls.cc, and NVSHMEM.
    signature(CERTAIN, _NVLS, "Failed to bind NVLink SHARP (NVLS) Multicast memory", reader=read_nvls_binding),
    signature(
        CERTAIN,
        _NVLS,
        "system or configuration error in the Fabric Manager or NVSwitches",
        "cuMulticast{Create|AddDevice|BindMem} failed",
    ),
    signature(
        LIKELY,
        _NVLS,
        "nvls.cc:* NCCL WARN Cuda failure",
        not_followed_by=["{|2} 'out of memory'", "{|700} 'an illegal memory access"],
    ),
    # NCCL's generic error. Its WARN line has the details, if logging is on.
    signature(
        SYMPTOM,
        "shm-too-small nccl-wrong-interface rdma-misconfigured",
        *nccl_errors(2),
        cleared_by=["{Connection closed by remote peer|Connection reset by peer}"],
        fix="Run with NCCL_DEBUG=INFO, and read its first WARN line. The usual fixes are a larger /dev/shm "
        "(`--shm-size`), the right NCCL_SOCKET_IFNAME, and NCCL_IB_DISABLE=1.",
    ),
    signature(
        SYMPTOM,
        "ranks-exceed-gpus visible-devices-wrong",
        *nccl_errors(5),
        fix="Run with NCCL_DEBUG=INFO, and read its first WARN line. Most often two ranks are on one GPU: start one "
        "rank for each GPU, and call `torch.cuda.set_device(LOCAL_RANK)` first.",
    ),
    # Multi-node NVLink needs an IMEX channel, which Kubernetes provides through a ResourceClaim.
    signature(
        LIKELY,
        "fabric-manager-not-ready nvls-multicast-broken dra-claim-not-prepared",
        "on this system. Check the IMEX",
    ),
)
