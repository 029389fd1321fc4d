"""Messages about GPUs that are broken, or that another process holds."""

_PROGRAM_XIDS = "NVRM: Xid (PCI:0000:3b:00): 43, pid=812, name=python, Ch 00000008\n" * 25

FIRST = [
    ("mps-unreachable", "Error 805: MPS client failed to connect to the MPS control daemon or the MPS server"),
    ("gpu-hardware-fault", _PROGRAM_XIDS + "NVRM: Xid (PCI:0000:3b:00): 94, pid=812, name=python, Contained: SM"),
    ("gpu-hardware-fault", "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."),
    ("gpu-hardware-fault", "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus."),
    ("gpu-hardware-fault", "NVRM: Xid (PCI:0000:3b:00): 95, pid=812, name=python, Uncontained: FBHUB. RST: Yes"),
    ("gpu-hardware-fault", "NVRM: Xid (PCI:0000:3b:00): 149, NETIR_INT Fatal XC0 i0 Link 02"),
    (
        "gpu-hardware-fault",
        "NVRM: Xid (PCI:0000:3b:00): 119, pid=812, Timeout after 6s of waiting for RPC response from GPU0 GSP!",
    ),
    ("gpu-hardware-fault", "XidCriticalError: Xid=48 on Device=GPU-0a1b; marking device as unhealthy."),
    ("gpu-hardware-fault", "nvidia-nvswitch1: SXid (PCI:0000:10:00.0): 20034, Fatal, Link 12 LTSSM Fault Up"),
    ("gpu-hardware-fault", "error getting device handle for index '3': Unknown Error"),
    ("gpu-hardware-fault", "nvidia-container-cli: detection error: nvml error: unknown error"),
    ("gpu-hardware-fault", "Remapping Failure Occurred : Yes"),
    ("gpu-hardware-fault", "DRAM Uncorrectable : 12\nAggregate"),
    ("gpu-hardware-fault", "RuntimeError: CUDA error: uncorrectable ECC error encountered"),
    ("gpu-hardware-fault", "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"),
    ("gpu-hardware-fault", "amdgpu 0000:c3:00.0: amdgpu: 2 uncorrectable hardware errors detected in umc block"),
    ("driver-error", "NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x22:0x56:884)"),
    ("driver-error", "HW Exception by GPU node-1 (Agent handle: 0x1b0f) reason :GPU Hang"),
    ("gpu-occupied", "CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
    ("gpu-occupied", "failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_INVALID_DEVICE: invalid device ordinal"),
    ("gpu-occupied", "The memory capacity is unbalanced. Some GPUs may be occupied by other processes."),
    ("gpu-occupied", "AssertionError: Error in memory profiling. Initial free memory 70.1 GiB"),
    ("gpu-occupied", "torch._C._cuda_setDevice(device)\nRuntimeError: CUDA error: out of memory"),
    (
        "gpu-occupied",
        "CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 23.69 GiB total capacity; 1.10 GiB already "
        "allocated; 3.19 MiB free; 1.20 GiB reserved in total by PyTorch)",
    ),
    (
        "gpu-occupied",
        "CUDA out of memory. Tried to allocate 1.00 GiB. GPU 0 has a total capacity of 79.15 GiB of which 200.00 "
        "MiB is free. Process 41 has 70.00 GiB memory in use. Process 57 has 8.90 GiB memory in use. Of the "
        "allocated memory 8.00 GiB is allocated by PyTorch, and 90.00 MiB is reserved by PyTorch but unallocated.",
    ),
]

HARMLESS = [
    "NVRM: Xid (PCI:0000:3b:00): 13, pid=812, name=python, Graphics Exception: ESR 0x504648=0x102000e\n"
    "NVRM: Xid (PCI:0000:3b:00): 43, pid=812, name=python, Ch 00000008",
    "NVRM: Xid (PCI:0000:79:00): 31, pid=4879, name=python, Ch 00000048, intr 00000000. MMU Fault: ENGINE GRAPHICS",
    "NVRM: Xid (PCI:0000:3b:00): 145, RLW_CTRL Nonfatal XC0 i0 Link 00",
    "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)",
    "XidCriticalError: Xid=43 on Device=GPU-0a1b; marking device as unhealthy.",
    "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV error (First)",
    "amdgpu 0000:c3:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block",
    "GPU Reset Status\n"
    "Reset Required : No\n"
    "Drain and Reset Recommended : No\n"
    "GPU Recovery Action : None\n"
    "Compute Mode : Exclusive_Process\n"
    "ECC Errors\n"
    "Volatile\n"
    "DRAM Correctable : 3\n"
    "DRAM Uncorrectable : 0\n"
    "Aggregate\n"
    "DRAM Uncorrectable : 2\n"
    "SRAM Threshold Exceeded : No\n"
    "Aggregate Uncorrectable SRAM Sources\n"
    "Channel Repair Pending : No\n"
    "Pending Page Blacklist : N/A\n"
    "Remapped Rows\n"
    "Uncorrectable Error : 1\n"
    "Pending : No\n"
    "Remapping Failure Occurred : No",
    "CUDA error: an illegal memory access was encountered",
]
