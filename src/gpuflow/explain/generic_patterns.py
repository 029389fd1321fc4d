"""Generic patterns for common faults, in any program's wording. Tried on a log's last failures if no signature fits."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..check.libraries import LIBRARIES, TOOLKIT
from .signatures.advice import ARCH_MISMATCH_FIX, NO_DEVICE_FIX, NOT_AVAILABLE_FIX, TOO_FEW_FIX


class GenericPattern(NamedTuple):
    pattern: str  # a regex in which `~` matches a few words
    codes: str
    fix: str = ""  # for the first code
    is_no_gpu: bool = False


_GPUS = r"(?:gpus?|(?:cuda|hip|rocm|nvidia|gpu)(?:[- ](?:capable|enabled|compatible))? (?:devices?|cards?|gpus?))"
_BACKEND = r"(?:cuda|gpu|rocm|hip|nccl)"
_LIBRARIES = "(?:{})".format("|".join(name for name, known in LIBRARIES.items() if known.kind == TOOLKIT))
_NO_GPU = "no-gpu-found gpu-not-requested driver-not-injected visible-devices-wrong"

# The first pattern that matches a line is used.
GENERIC_PATTERNS = (
    GenericPattern(
        rf"(?:not|n't|without being) (?:been )?(?:compiled|built|configured) (?:with|for) ~{_BACKEND}"
        rf"|(?:compiled|built) without ~{_BACKEND}"
        rf"|{_BACKEND} (?:support|backend) ~(?:not|n't) (?:compiled|enabled|built)"
        r"|install (?:the|a) (?:cuda|gpu)[- ](?:version|build|enabled)|(?:cuda|gpu) is not enabled"
        r"|(?:recompile|rebuild) ~(?:use_|with_|enable_|with )(?:cuda|gpu)"
        r"|cpu[- ]only (?:build|version)|no registered platform called \W?(?:cuda|hip)",
        "cpu-only-build cuda-library-missing",
        "Install the program's GPU build, or compile it with CUDA turned on. If you already have, its GPU plug-in did "
        "not load: put the CUDA libraries that it was built for on LD_LIBRARY_PATH.",
    ),
    GenericPattern(
        r"driver~ (?:is |are )?(?:too old|insufficient|outdated|older than)"
        r"|(?:update|upgrade) ~(?:nvidia|gpu|cuda) driver"
        r"|unsupported cuda version~ driver|minimum ~(?:nvidia|cuda) driver"
        r"|(?:requires?|needs?) ~(?:nvidia|cuda) driver~ \d{3}",
        "driver-too-old",
    ),
    GenericPattern(
        r"(?:unsupported|incompatible) ~(?:compute capability|gpu arch|cuda arch|sm_\d|gfx\d)"
        r"|compiled for ~(?:compute capability|sm_\d)|invalid device symbol"
        r"|mismatch of architecture|no (?:compatible|suitable) (?:kernel|binary|code) ~(?:gpu|device|sm_|gfx)"
        r"|(?:compute capability|sm_\d+|gfx\w+|gpu architecture)~ (?:is )?(?:not supported|unsupported|not compatible)",
        "gpu-too-new-for-build gpu-too-old-for-build gpu-lacks-feature",
        ARCH_MISMATCH_FIX,
    ),
    GenericPattern(
        r"host compiler~ (?:is )?not supported|unsupported host compiler|not defined for option .gpu-architecture",
        "toolkit-mismatch",
        "Use a CUDA toolkit that supports this GPU, and a host compiler that the toolkit supports. Point CUDA_HOME "
        "and CUDAHOSTCXX at them.",
    ),
    GenericPattern(
        rf"(?:cannot|not|n't|unable to|failed to) (?:load|find|open|locate) (?:the )?(?:lib)?{_LIBRARIES}\b(?!-)"
        rf"|\b{_LIBRARIES} (?:\w+ ){{0,2}}(?:not found|not be (?:found|loaded))"
        r"|lib\w*(?:cuda|nvrtc)\w*\.so[.\d]*: cannot open",
        "cuda-library-missing",
        "Install that library in the version that the program was built for, or find it with `find / -name`, and put "
        "its directory on LD_LIBRARY_PATH. NVIDIA's wheels install their libraries under site-packages/nvidia.",
    ),
    GenericPattern(
        r"(?:name|no module named) '[\w.]*_cuda\w*'",
        "extension-mismatch cpu-only-build",
        "The package's compiled GPU part is missing, or did not load. {fix}",
    ),
    GenericPattern(
        r"\b(?:sbatch|srun|salloc): error: .{0,100}(?:--gres|--gpus|\bgres\b)",
        "slurm-request-rejected",
        "Write the GPU request as the message says, because each site has its own rules. {fix}",
    ),
    GenericPattern(
        r"(?:requires?|needs?|only supported on) ~(?:compute capability|sm_?\d\d|ampere|hopper|blackwell)",
        "gpu-lacks-feature wrong-gpu",
    ),
    GenericPattern(
        rf"(?:out of|not enough|insufficient) (?:free )?(?:(?:gpu|cuda|video) memory|vram)"
        rf"|\b{_BACKEND} ~out of (?:device )?memory|cudamalloc\w*~ failed",
        "gpu-out-of-memory gpu-occupied",
    ),
    GenericPattern(
        rf"\b(?:no|zero|0) (?:\w+ )?{_GPUS}~ ?(?:found|available|detected|visible|present)"
        rf"|(?:found|detected|sees?|have|has) (?:no|zero|0) (?:\w+ )?{_GPUS}\b|number of {_GPUS} \(?0\b"
        rf"|(?:not|n't|unable to|failed to) (?:find|detect|see|access) (?:an?y? )?(?:\w+ )?{_GPUS}\b"
        rf"|{_GPUS} (?:is |was |are |were )?not (?:found|detected|visible)",
        _NO_GPU,
        NO_DEVICE_FIX,
        is_no_gpu=True,
    ),
    GenericPattern(
        rf"\b(?:cuda|gpus?) (?:is |are )?(?:not |un)available"
        rf"|(?:requires?|needs?) (?:an? |at least one )(?:\w+ )?{_GPUS}",
        "driver-not-injected cpu-only-build gpu-not-requested",
        NOT_AVAILABLE_FIX,
        is_no_gpu=True,
    ),
    GenericPattern(
        rf"(?:more than|exceeds|larger than|greater than) ~{_GPUS}\b|(?:not enough|insufficient) {_GPUS}\b"
        rf"|(?:but|only) (?:\w+ ){{0,2}}\d+ {_GPUS}\b|\d+ {_GPUS}~ but ~only",
        "too-few-gpus visible-devices-wrong ranks-exceed-gpus",
        TOO_FEW_FIX,
    ),
)


def find_generic_pattern(line: str) -> GenericPattern | None:
    words = r"[\w (),.:'/=-]{0,40}?"
    return next(
        (
            generic
            for generic in GENERIC_PATTERNS
            if re.search(generic.pattern.replace("~", words), line, re.IGNORECASE)
        ),
        None,
    )
