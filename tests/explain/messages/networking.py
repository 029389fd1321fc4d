"""Messages about NCCL, Gloo, UCX and NVSHMEM."""

FIRST = [
    ("nccl-wrong-interface", "[gloo/transport/tcp/pair.cc:799] connect [127.0.1.1]:4711: Connection refused"),
    ("nccl-wrong-interface", "bootstrap.cc:45 NCCL WARN Bootstrap : no socket interface found"),
    (
        "nccl-wrong-interface",
        "[enforce fail at gloo/transport/tcp/device.cc:83] ifa != nullptr. Unable to find address for: eth7",
    ),
    (
        "nccl-wrong-interface",
        "socketStartConnect: Connect to 172.17.0.1<40123> failed : Software caused connection abort",
    ),
    ("nccl-wrong-interface", "socketPollConnect: connect returned Connection refused, exceeded error retry count (35)"),
    ("nccl-wrong-interface", "NCCL INFO Call to connect returned Connection timed out, retrying"),
    (
        "nccl-wrong-interface",
        "NCCL INFO Bootstrap : Using lo:127.0.0.1<0>\nGloo connectFullMesh failed with [pair.cc:144] no error",
    ),
    ("rdma-misconfigured", "NCCL WARN Call to ibv_modify_qp failed with 19 No such device, on dev mlx5_0:1"),
    ("rdma-misconfigured", "NCCL WARN Call to ibv_reg_mr_iova2 failed with error Bad address"),
    (
        "rdma-misconfigured",
        "NET/IB: Got completion from peer 10.0.0.2<4711> with status=12 opcode=0 len=0 vendor err 129 (Recv)",
    ),
    ("rdma-misconfigured", "NCCL WARN Error: network IB not found."),
    ("rdma-misconfigured", "NCCL INFO NCCL_IB_HCA set to mlx5_9\nnode:7:7 [0] NCCL INFO NET/IB : No device found."),
    (
        "rdma-misconfigured",
        "NCCL WARN NET/OFI Unable to register memory (type = 2) for device 0. RC: -14, Error: Bad address",
    ),
    (
        "rdma-misconfigured",
        "UCX  ERROR no active messages transport to node:7: self/memory - Destination is unreachable",
    ),
    (
        "nvls-multicast-broken",
        "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1 'invalid argument'.",
    ),
    (
        "nvls-multicast-broken",
        "This is usually caused by a system or configuration error in the Fabric Manager or NVSwitches.",
    ),
    ("nvls-multicast-broken", "transport/nvls.cc:158 NCCL WARN Cuda failure 1 'invalid argument'"),
    (
        "fabric-manager-not-ready",
        "MNNVL (cliqueSize 8) is available but not working on this system. Check the IMEX configuration",
    ),
]

HARMLESS = [
    "NCCL INFO Bootstrap : Using lo:127.0.0.1<0>\n"
    "NCCL INFO Failed to open libibverbs.so[.1]\n"
    "NCCL WARN NET/OFI aws-ofi-nccl initialization failed\n"
    "NCCL INFO NET/IB : No device found.\n"
    "NCCL INFO NET/Socket : Using [0]eth0:10.0.0.1<0>\n"
    "NCCL INFO Using network Socket\n"
    "NCCL INFO NVLS multicast support is not available on dev 0\n"
    "NCCL INFO Call to connect returned Connection refused, retrying",
    "NCCL INFO socketPollConnect: connect to 10.0.0.2<4711> returned Connection refused, retrying (1/34) "
    "after sleep for 100 msec",
    "NCCL INFO Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1 'invalid "
    "argument'. Proceeding without NVLS support.",
    "NCCL WARN NET/IB : mlx5_0:1 Got non-fatal async event: client reregistration(17)",
    "NCCL WARN socketProgress: Connection closed by remote peer node<4711>",
    "[gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4711",
    "failed to connect, willRetry=1, retry=1, retryLimit=3, rank=1, size=2",
]
