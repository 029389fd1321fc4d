"""Fixes that several signatures share. If a message has several possible causes, the fix says how to find which."""

NO_DRIVER_FIX = (
    "Make sure that the job asks for a GPU, on a machine whose driver is installed. {fix} If the driver is already in "
    "the container, as under /usr/local/nvidia/lib64 on GKE, add that directory to LD_LIBRARY_PATH."
)
VISIBLE_DEVICES_FIX = (
    "Run `nvidia-smi` in the job. If it lists no GPU, ask the scheduler for one, and start the container with it "
    "(`--gpus all`, `--nv`, or the `nvidia` runtime class). If the container had the GPU earlier, restart it. If "
    "`nvidia-smi` lists one, look at CUDA_VISIBLE_DEVICES. {fix}"
)
NO_DEVICE_FIX = (
    "{fix} The job has to ask for the GPU, and its container has to be started with it (`--gpus all`, `--nv`, or the "
    "`nvidia` runtime class). If `nvidia-smi` in the job does list one, unset CUDA_VISIBLE_DEVICES."
)
NOT_AVAILABLE_FIX = (
    "Run `nvidia-smi` in the job. If it fails, ask the scheduler for a GPU, and start the container with it "
    "(`--gpus all`, `--nv`, or the `nvidia` runtime class). If it works, install the framework's GPU build, for a "
    "CUDA version no newer than the one that `nvidia-smi` shows."
)
ARCH_MISMATCH_FIX = (
    "Install a build that has code for this GPU's compute capability. Blackwell (RTX 50, B200) needs one for CUDA 12.8 "
    "or later, and Volta and older need one for CUDA 12.6 or earlier. If you compile the package, list the capability "
    "in TORCH_CUDA_ARCH_LIST or CMAKE_CUDA_ARCHITECTURES."
)
TOO_FEW_FIX = (
    "Ask the scheduler for as many GPUs as the program wants, and do not hide any with CUDA_VISIBLE_DEVICES. Or lower "
    "the program's GPU count, such as its `devices`, `--nproc-per-node` or `tensor_parallel_size`."
)
SHARED_GPU_FIX = (
    "If the job has several processes, give each its own GPU, with `torch.cuda.set_device(LOCAL_RANK)` before its "
    "first use of CUDA. If `nvidia-smi` shows another job's process, have it stopped, or run on another node."
)
