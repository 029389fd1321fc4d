"""The messages of a GPU whose memory has run out. Programs catch these and continue, so none is certain."""

from ..out_of_memory import CODE, read_torch_memory_error
from ..signature import LIKELY, POSSIBLE, SUPPORTING, signature

SIGNATURES = (
    # c10/cuda/CUDACachingAllocator.cpp. No GPU has room for "more than 1EB", so that request is a bug in the program.
    signature(
        LIKELY,
        CODE,
        "{CUDA|HIP|XPU} out of memory. Tried to allocate",
        not_followed_by=["more than"],
        reader=read_torch_memory_error,
        reads_back=60,  # the rank's prefix
    ),
    signature(LIKELY, CODE, "OutOfMemoryError: Allocation on device"),  # torch's cudaMallocAsync back end
    # The runtime's own error, through torch, Triton, CuPy, NCCL and llama.cpp.
    signature(
        POSSIBLE,
        CODE,
        "{CUDA|HIP|CUDA driver} error: out of memory",
        "cuda runtime error (2) : out of memory",
        "Triton Error [CUDA]: out of memory",
        "cudaErrorMemoryAllocation",
        "cudaMalloc failed: out of memory",
        "Cuda failure {|2} 'out of memory'",
        "CUBLAS_STATUS_ALLOC_FAILED",
        not_soon_after=["{_cuda_setDevice|cudaMemGetInfo}(device)"],  # no room for a context: see `gpu-occupied`
    ),
    # cupy/cuda/memory.pyx. XLA prints the same for CPU memory, but without the part in parentheses.
    signature(
        LIKELY, CODE, "Out of memory allocating * bytes (allocated so far", "out of memory to allocate # bytes (total"
    ),
    signature(
        LIKELY,
        CODE,
        "OOM when allocating tensor with shape ... by allocator {GPU_|gpu_async}",
        "device:GPU:# failed to allocate memory [Op:",
        "device:GPU:# in order to run *: Dst tensor is not initialized",
        "Out of memory while trying to allocate",
        "RESOURCE_EXHAUSTED: Failed to allocate request for * on device ordinal",
        fix="Lower the batch size, or ask for a GPU with more memory. JAX and TensorFlow each take most of the GPU's "
        "memory when they start, so if a second process or framework uses it, set XLA_PYTHON_CLIENT_PREALLOCATE=false "
        "or TF_FORCE_GPU_ALLOW_GROWTH=true. XLA_PYTHON_CLIENT_MEM_FRACTION raises JAX's limit of 75%.",
    ),
    # TensorFlow and JAX print these in runs that succeed too.
    signature(SUPPORTING, CODE, "_bfc) ran out of memory trying to allocate", "CUDA_ERROR_OUT_OF_MEMORY"),
    signature(
        LIKELY,
        CODE,
        "No available memory for the cache blocks",
        "is larger than the available KV cache memory",
        "maximum number of tokens that can be stored in KV cache",
        "CUDA out of memory occurred when warming up",
        fix="The model leaves vLLM too little room for its cache. Lower `max_model_len` or `max_num_seqs`, raise "
        "`gpu_memory_utilization`, or spread the model over more GPUs with `tensor_parallel_size`.",
    ),
)
