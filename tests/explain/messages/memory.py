"""Messages about GPUs whose memory has run out."""

FIRST = [
    ("gpu-out-of-memory", message)
    for message in (
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "RuntimeError: CUDA error: out of memory",
        "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 23.69 GiB total capacity; 20.10 GiB already "
        "allocated; 1.19 GiB free; 21.20 GiB reserved in total by PyTorch)",
        "HIP out of memory. Tried to allocate 90.00 GiB. GPU 0 has a total capacity of 63.98 GiB of which 62.00 "
        "GiB is free. Of the allocated memory 1.00 GiB is allocated by PyTorch, and 0 bytes is reserved by "
        "PyTorch but unallocated.",
        "transport/nvls.cc:158 NCCL WARN Cuda failure 2 'out of memory'",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4294967296 bytes.",
        "OOM when allocating tensor with shape[64,512,56,56] and type float on /job:localhost/replica:0/task:0/"
        "device:GPU:0 by allocator GPU_0_bfc [Op:Conv2D]",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000,000,000 bytes (allocated so far: 0 bytes).",
        "cupy.cuda.memory.OutOfMemoryError: out of memory to allocate 8589934592 bytes (total 17179869184 bytes)",
        "torch.OutOfMemoryError: Allocation on device",
        "RuntimeError: CUDA driver error: out of memory",
        "RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58",
        "RuntimeError: Triton Error [CUDA]: out of memory",
        "RESOURCE_EXHAUSTED: Failed to allocate request for 1.00GiB (1073741824B) on device ordinal 0",
        "{{function_node __wrapped__AddV2_device_/job:localhost/replica:0/task:0/device:GPU:0}} failed to allocate "
        "memory [Op:AddV2]",
        "to /job:localhost/replica:0/task:0/device:GPU:0 in order to run _EagerConst: Dst tensor is not initialized.",
        "Graph execution error:\n\nOut of memory while trying to allocate 12884901888 bytes.",
        "ValueError: No available memory for the cache blocks. Try increasing `gpu_memory_utilization`",
        "5.5 GiB KV cache is needed, which is larger than the available KV cache memory (3.67 GiB).",
    )
]

HARMLESS = [
    "srun: error: gpu001: task 0: Out Of Memory",
    "torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory",
    "Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.42GiB with freed_by_count=0. The caller indicates "
    "that this is not a failure",
    "OOM when allocating tensor with shape[9,9] and type float on /job:localhost/replica:0/task:0/device:CPU:0 by "
    "allocator cpu",
    "{{function_node __wrapped__AddV2_device_/job:localhost/task:0/device:CPU:0}} failed to allocate memory [Op:AddV2]",
    "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory allocating 80000000000 bytes.",
    "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 8000000000 bytes.",
    "Out of memory: Killed process 812 (python)",
]
