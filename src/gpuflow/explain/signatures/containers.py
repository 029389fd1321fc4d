"""The messages of container runtimes, NVIDIA's container toolkit, and the start-up scripts of NGC's images."""

from ...check.cause import NODE
from ..host_readers import read_unsupported_gpu
from ..signature import CERTAIN, LIKELY, POSSIBLE, SYMPTOM, signature
from .cuda import ARCH_MISMATCH

_DRIVER_FILE = "*{nvidia|libcuda|libnv|libdxcore}"

SIGNATURES = (
    signature(
        CERTAIN,
        "driver-not-injected runtime-handler-not-configured",
        "could not select device driver # with capabilities: [[{gpu|compute|utility}",
        blame=NODE,
        fix="Install the NVIDIA Container Toolkit on the machine, run `nvidia-ctk runtime configure "
        "--runtime=docker`, and restart Docker.",
    ),
    signature(
        CERTAIN,
        "driver-not-injected",
        "invoking the NVIDIA Container Runtime Hook directly",
        fix="Start the container with `--runtime=nvidia`, because the toolkit is in a mode in which `--gpus` alone "
        "does not work.",
    ),
    signature(
        CERTAIN,
        "runtime-handler-not-configured driver-not-injected",
        "couldn't find binary nvidia-container-cli",
        "nvidia-container-{runtime|runtime-hook|runtime.real|runtime.cdi|runtime.legacy|toolkit|cli}: "
        "{executable file not found|no such file or directory}",
        captures=r"(?P<program>nvidia-container-(?:runtime|toolkit|cli)(?:-hook)?)",
        fix="The node's container runtime is configured to run {program}, which is missing. Have an administrator "
        "install or repair the NVIDIA Container Toolkit on the node, correct the path in containerd's or Docker's "
        "configuration, and restart the runtime.",
    ),
    # container-device-interface's pkg/cdi, whose errors Docker, Podman, containerd and CRI-O all pass on.
    signature(
        CERTAIN,
        "cdi-spec-missing driver-not-injected",
        "unresolvable CDI devices",
        "failed to stat CDI host device",
        "CDI device injection failed",
        "failed to inject CDI devices",
        "Error: setting up CDI devices",
        "Error: stat nvidia.com/gpu=",  # a Podman without CDI support
        'could not select device driver "cdi"',
    ),
    signature(CERTAIN, "cdi-spec-missing driver-not-injected no-gpu-found", "no known GPU vendor found"),
    # The toolkit writes a specification at each start, which fails if the driver is broken.
    signature(
        POSSIBLE,
        "cdi-spec-missing driver-not-injected driver-error",
        "failed to generate CDI spec",
        "failed to create the automatic CDI modifier",
        "failed to load CDI Spec",
    ),
    # runc and crun, when a specification names the files of a driver that has since been replaced.
    signature(
        LIKELY,
        "cdi-spec-missing driver-library-mismatch driver-not-injected",
        f"failed to fulfil mount request: open {_DRIVER_FILE}",
        "failed to fulfil mount request: open /usr/lib/wsl",
        f"crun: cannot stat {_DRIVER_FILE} * No such file or directory",
        f"error mounting {_DRIVER_FILE} * to rootfs at ... no such file or directory",
        "{nvidia-cdi-hook|/usr/bin/nvidia-ctk} #: no such file or directory",
    ),
    # libnvidia-container's src/cli/configure.c names the step that failed.
    signature(
        CERTAIN,
        "driver-too-old",
        "unsatisfied condition: {cuda|driver|brand}",
        "please update your driver to a newer version, or use an earlier cuda container",
        captures=r"cuda>=(?P<cuda>\d\d\.\d)",
        fix="The image requires a driver for CUDA {cuda}. Upgrade the node's driver, or use an image for the CUDA "
        "version that `nvidia-smi` shows there.",
    ),
    signature(LIKELY, "device-access-denied driver-not-injected", "mount error: failed to add device rules"),
    # An image that was saved from a GPU container keeps the driver's files, or empty ones in their place.
    signature(
        LIKELY,
        "driver-library-mismatch driver-not-injected stub-libcuda",
        "mount error: file creation failed: ... file exists",
        fix="The image already contains the driver's files, which happens when it is built or committed with a GPU "
        "attached. Delete libcuda.so* and libnvidia-*.so* from it, or build it again without the GPU.",
    ),
    signature(
        SYMPTOM,
        "driver-not-injected driver-error device-access-denied",
        "nvidia-container-cli{|.real}: {initialization|container|detection|mount|ldcache|permission} error",
        "error executing hook `/usr/bin/nvidia",
        fix="The container toolkit fails on the node. Check that `nvidia-smi` works there, then upgrade or reinstall "
        "the NVIDIA Container Toolkit, and restart the container runtime.",
        blame=NODE,
    ),
    # NGC's entrypoint.d. Its "may not yet be supported" is not matched, because the image does run on that GPU.
    signature(
        LIKELY,
        "gpu-too-new-for-build",
        "{WARNING: Detected ...|Detected *} GPU, which is not yet supported in this version of the container",
        reader=read_unsupported_gpu,
    ),
    signature(CERTAIN, "gpu-too-old-for-build", "GPU, which is not supported by this container"),
    signature(POSSIBLE, ARCH_MISMATCH, "No supported GPU(s) detected to run this container"),
    signature(CERTAIN, "driver-too-old", "was detected and compatibility mode is UNAVAILABLE"),
)
