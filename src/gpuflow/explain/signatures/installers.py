"""Messages from installers that find no build for the machine, and from builds that its C library cannot load."""

from ..library_readers import read_local_version, read_plain_version
from ..signature import CERTAIN, LIKELY, POSSIBLE, signature

# pip and Poetry print the same error for a misspelt name, so match only names that start like a GPU package's.
_PACKAGE = (
    "{torch|triton|nvidia|cuda|jax|tensorflow|tensorrt|onnxruntime-gpu|cupy|cudf|cuml|vllm|sgl|xformers|flash"
    "|bitsandbytes|faiss-gpu|paddlepaddle-gpu}"
)
# pip also finds no versions when it is offline. It prints two errors, and the first one decides.
_OFFLINE = ["name resolution", "service not known", "is unreachable", "Connection refused", "timed out"]

SIGNATURES = (
    signature(
        CERTAIN,
        "wheel-index-missing",
        "Could not find a version that {satisfies the requirement|matches}",
        "No matching distribution found for",
        "Because there is no version of",
        "Unable to find candidates for",
        not_soon_after=_OFFLINE,
        reader=read_local_version,
    ),
    # uv and Poetry name the requirement first.
    signature(
        CERTAIN,
        "wheel-index-missing",
        "{was not found in the package registry|which doesn't match any versions}",
        reads_back=120,
        reader=read_local_version,
    ),
    signature(
        CERTAIN,
        "no-wheel-for-platform",
        "is not a supported wheel on this platform",  # pip
        # uv
        "doesn't have a source distribution or wheel for the current platform",
        "{binary distribution|dependency} is incompatible with the current platform",
        "no wheels with a matching {platform|Python}",
        "only has wheels {for|with} the following",
        "were skipped as your project's environment does not support the identified abi tags",  # Poetry
    ),
    signature(
        LIKELY,
        "no-wheel-for-platform",
        f"Could not find a version that satisfies the requirement {_PACKAGE}",
        f"No matching distribution found for {_PACKAGE}",
        f"Unable to find installation candidates for {_PACKAGE}",
        "The following packages are not available from current channels: * {pytorch|cuda}",  # conda
        not_soon_after=[*_OFFLINE, "from versions: none"],
        reader=read_plain_version,
        fix="{fix} If you gave `--index-url`, that index may lack the package: give it as `--extra-index-url`.",
    ),
    # conda also prints this when it solves for Linux on another system, and then falls back to a CPU build.
    signature(
        LIKELY,
        "no-wheel-for-platform cpu-only-build",
        "nothing provides __glibc",
        "__glibc * which is missing on the system",
        fix="conda does not see the target's C library. To solve for Linux on another system, set "
        "CONDA_OVERRIDE_GLIBC=2.28, and CONDA_OVERRIDE_CUDA for a GPU build. On Linux, use a base image with a "
        "newer glibc.",
    ),
    signature(
        LIKELY,
        "cpu-only-build driver-too-old",
        "nothing provides __cuda",
        "__cuda # which is missing on the system",
        "Virtual package '__cuda",
        fix="conda sees no driver on the machine that solves the environment. Set CONDA_OVERRIDE_CUDA to the CUDA "
        "version of the nodes' driver, such as 12.4. On a node, upgrade the driver or ask for an older `cuda-version`.",
    ),
    signature(
        LIKELY,
        "no-wheel-for-platform extension-mismatch",
        "{libc|libm}.so.6: version `GLIBC_# not found",
        captures=r"GLIBC_(?P<glibc>\d\.\d{1,2})",
        fix="Use a base image with glibc {glibc} or later, or an older release of the package that needs it, or "
        "compile that package here. If the library is under /.singularity.d/libs, `--nv` mounted it from a newer "
        "host: remove it from Apptainer's nvliblist.conf.",
    ),
    signature(
        POSSIBLE,
        "no-wheel-for-platform extension-mismatch library-shadowed",
        "libstdc++.so.6: version `{GLIBCXX|CXXABI}_# not found",
        fix="Install a newer libstdc++, with conda as `libstdcxx-ng`, and check that no older one comes first on "
        "LD_LIBRARY_PATH.",
    ),
)
