"""Broken environments, and commands that do or do not fix them.

In a command or a file, `@FIX` is the variable assignment that fixes the environment, and `@NAME` and `@VALUE` are its parts.
"""

import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from gpuflow import GpuSpec
from tests.check.scenarios import cu130
from tests.support import frameworks
from tests.support.compiler import compile_library, compile_program
from tests.support.machine import A100, FIRST_UUID, IN_POD, T4, V100

# The reference job. It imports a GPU library and uses the driver as a real job would, without using gpuflow.
JOB = """
import ctypes, os, sys
library = __import__("torch" if os.environ.get("JOB_TORCH") else "xgboost")
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
assert cuda.cuInit(0) == 0 == cuda.cuDeviceGetCount(ctypes.byref(count))
assert count.value >= int(os.environ.get("JOB_GPUS", 1))
cuda.cuDriverGetVersion(ctypes.byref(count))
assert count.value >= int(os.environ.get("JOB_CUDA", 0))
if os.environ.get("JOB_TORCH"):
    assert "+cu" in open(library.__path__[0] + "/version.py").read()
assert os.environ.get("NCCL_SOCKET_IFNAME", "eth0") == "eth0"
print("ran")
"""
C_JOB = 'int main() { %s void *cuda = dlopen(%s, 2); int (*init)(int) = cuda ? dlsym(cuda, "cuInit") : 0; return !init || init(0) || puts("ran") < 0; }'
C_HEADERS = "#include <dlfcn.h>\n#include <stdio.h>\n#include <stdlib.h>\n"


class Broken(NamedTuple):
    code: str
    name: str
    value: str
    spec: object = 1


def _driver_off_the_path(machine, code):
    directory = machine.driver().env.pop("LD_LIBRARY_PATH")
    return Broken(code, "LD_LIBRARY_PATH", directory)


def off_the_path(machine):
    machine.file("/usr/local/nvidia/lib64/libcuda.so.1", "x")
    return _driver_off_the_path(machine, "driver-not-on-library-path")


def in_a_private_directory(machine):
    return _driver_off_the_path(machine.set(NVIDIA_VISIBLE_DEVICES=FIRST_UUID, **IN_POD), "driver-not-injected")


def on_a_workstation(machine):
    return _driver_off_the_path(machine, "driver-error")


def on_wsl(machine):
    directory = machine.file("/dev/dxg").driver(nodes=False).env.pop("LD_LIBRARY_PATH")
    return Broken("no-gpu-found", "LD_LIBRARY_PATH", directory)


def _hidden_by(machine, code, directory, init, version=12040, spec=1):
    """Another libcuda comes first on the path."""
    good = machine.driver().env["LD_LIBRARY_PATH"]
    flags = [f'-DINIT="{init}"', f'-DCUDA="{version}"']
    machine.library(directory, "libcuda.so.1", *flags, first=True)
    return Broken(code, "LD_LIBRARY_PATH", good, spec)


def stub(machine):
    return _hidden_by(machine, "stub-libcuda", "stubs", 34)


def forward_compat(machine):
    return _hidden_by(machine, "forward-compat-unsupported", "compat", 804)


def stray_copy(machine):
    return _hidden_by(machine.nvml(), "driver-library-mismatch", "conda/lib", 803)


def stray_copy_without_nvml(machine):
    return _hidden_by(machine, "driver-error", "conda/lib", 999)


def old_driver(machine):
    return _hidden_by(machine.set(JOB_CUDA=12000), "driver-too-old", "host", 0, 11080, GpuSpec(cuda="12.4"))


def empty_mask(machine):
    machine.driver().set(CUDA_VISIBLE_DEVICES="")
    return Broken("visible-devices-wrong", "CUDA_VISIBLE_DEVICES", "0")


def short_mask(machine):
    machine.driver(T4, T4).set(CUDA_VISIBLE_DEVICES=0, JOB_GPUS=2)
    return Broken("too-few-gpus", "CUDA_VISIBLE_DEVICES", "0,1", 2)


def display_card(machine):
    machine.driver(T4, A100).set(CUDA_VISIBLE_DEVICES=0)
    return Broken("wrong-gpu", "CUDA_VISIBLE_DEVICES", "1", "A100")


def wrong_interface(machine):
    machine.driver().interfaces("lo", "eth0").set(NCCL_SOCKET_IFNAME="bond0", PET_NNODES=2, MASTER_ADDR="127.0.0.1")
    return Broken("nccl-wrong-interface", "NCCL_SOCKET_IFNAME", "eth0")


def no_torch(machine, directory="vendor"):
    frameworks.importable(frameworks.torch(machine.driver().set(JOB_TORCH=1)), "torch")
    Path(directory).mkdir(exist_ok=True)
    for path in machine.site_packages.iterdir():
        shutil.move(path, directory)
    return Broken("framework-missing", "PYTHONPATH", str(Path(directory).resolve()), GpuSpec(framework="torch"))


def cpu_torch(machine, directory="vendor"):
    broken = no_torch(machine, directory)
    frameworks.importable(frameworks.cpu_torch(machine), "torch")
    return broken._replace(code="cpu-only-build")


def set_up(machine, broken, command, files=None):
    """Write the files, and return the command as a list."""
    frameworks.importable(machine, "xgboost")

    def substitute(text):
        return text.replace("@FIX", "@NAME=@VALUE").replace("@NAME", broken.name).replace("@VALUE", broken.value)

    for name, text in {"job.py": JOB, "env.sh": "export @FIX\n", **(files or {})}.items():
        path = Path(name)
        path.parent.mkdir(exist_ok=True)
        if callable(text):
            text(path, broken)
        else:
            path.write_text(substitute(text))
            path.chmod(0o755)
    return shlex.split(substitute(command))


def c_program(before="", library='"libcuda.so.1"'):
    return lambda path, broken: compile_program(
        path, (C_HEADERS + C_JOB % (before, library)).replace("@VALUE", broken.value)
    )


def c_wrapper(path, broken):
    compile_program(
        path, f'int main(int n, char **v) {{ setenv("{broken.name}", "{broken.value}", 1); execvp(v[1], v + 1); }}'
    )


def with_runpath(path, broken):
    source = 'int main() { return cuInit(0) || puts("ran") < 0; }'
    compile_program(path, source, f"{broken.value}/libcuda.so.1", f"-Wl,--enable-new-dtags,-rpath,{broken.value}")


def library_with_runpath(path, broken):
    compile_library(path, needs=[f"{broken.value}/libcuda.so.1"], runpath=broken.value)


def through_a_library(path, broken):
    library = Path("lib/libcudart.so.12").resolve()
    compile_library(
        library, "int start() { return cuInit(0); }", needs=[f"{broken.value}/libcuda.so.1"], runpath=broken.value
    )
    compile_program(path, 'int main() { return start() || puts("ran") < 0; }', library, f"-Wl,-rpath,{library.parent}")


def torch_with_runpath(machine):
    broken = off_the_path(machine)
    frameworks.importable(frameworks.torch(machine), "torch")
    library_with_runpath(machine.site_packages / "torch/lib/libtorch_cuda.so", broken)
    return broken


RUN_SH = "#!/bin/sh\n. ./env.sh\nexec python job.py\n"
SETS = "import os\nos.environ['@NAME'] = '@VALUE'\n"
REEXECS = "import os, sys\nif os.environ.get('@NAME') != '@VALUE':\n    os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, '@NAME': '@VALUE'})\n"
LOADS_TORCH = (
    "import ctypes, torch\nassert ctypes.CDLL(torch.__path__[0] + '/lib/libtorch_cuda.so').cuInit(0) == 0\nprint('ran')"
)


def too_new_for_the_driver(machine):
    broken = no_torch(machine)
    frameworks.importable(cu130(machine, T4, 12040), "torch").set(JOB_CUDA=13000)
    return broken._replace(code="driver-too-old")


def too_new_for_the_gpu(machine):
    broken = no_torch(machine)
    frameworks.importable(cu130(machine, V100), "torch")
    return broken._replace(code="gpu-too-old-for-build")


# fmt: off
FIXED = {
    "a script that chooses NCCL's interface": (wrong_interface, "python train.py", {"train.py": "import os; os.environ['@NAME'] = '@VALUE'\n" + JOB}),
    "a sourced file": (off_the_path, "sh -c '. ./env.sh && python job.py'"),
    "a script under timeout": (in_a_private_directory, "timeout 1h ./run.sh", {"run.sh": RUN_SH}),
    "BASH_ENV": (forward_compat, "env BASH_ENV=env.sh bash -c 'python job.py'"),
    "a script that sets up compat": (old_driver, "bash run.sh", {"run.sh": RUN_SH}),
    "a script without #!": (stub, "./run", {"run": ". ./env.sh; python job.py"}),
    "make": (on_a_workstation, "make -s", {"Makefile": "export @FIX\nall:\n\tpython job.py\n"}),
    "a stray libcuda that a script drops": (stray_copy, "./run.sh", {"run.sh": RUN_SH}),
    "a stray libcuda that fails in another way": (stray_copy_without_nvml, "./run.sh", {"run.sh": RUN_SH}),
    "a utility, and then a script": (stub, "python start.py", {"run.sh": RUN_SH, "start.py": "from os import *\nassert not system('ls >/dev/null\\n./run.sh')"}),
    "WSL": (on_wsl, "env @FIX python job.py"),
    "a python that is a wrapper": (stub, "bin/python-gpu job.py", {"bin/python-gpu": '#!/bin/sh\n. ./env.sh\nexec python3 "$@"'}),
    "a shebang with a variable": (stub, "./train.py", {"train.py": "#!/usr/bin/env -S @FIX python3\n" + JOB}),
    "a compiled wrapper that nobody knows": (stub, "./with-gpu python job.py", {"with-gpu": c_wrapper}),
    "perl": (stub, """perl -e '$ENV{@NAME} = "@VALUE"; exec "python", "job.py"'"""),
    "Python that starts itself again": (stub, "python train.py", {"train.py": REEXECS + JOB}),
    "Python that has imported the library, and then starts a job": (stub, "python start.py", {"start.py": SETS + "import subprocess, xgboost\nsubprocess.check_call(['python', 'job.py'])"}),
    "Python that starts a script": (stub, "python start.py", {"run.sh": RUN_SH, "start.py": "from subprocess import run\nrun(['./run.sh'], check=True)"}),
    "Python that loads the driver by its path": (off_the_path, "python train.py", {"train.py": "import ctypes\npath = '@VALUE/libcuda.so.1'\nassert not ctypes.CDLL(path).cuInit(0)\nimport xgboost\nprint('ran')"}),
    "a RUNPATH": (off_the_path, "./app", {"app": with_runpath}),
    "a library's RUNPATH": (off_the_path, "./app", {"app": through_a_library}),
    "a program that loads the driver by its path": (off_the_path, "./app", {"app": c_program(library='"@VALUE/libcuda.so.1"')}),

    "env": (empty_mask, "env @FIX python job.py"),
    "env -u": (short_mask, "env -u @NAME python job.py"),
    "another card": (display_card, "env @FIX python job.py"),
    "os.environ": (empty_mask, "python train.py", {"train.py": SETS + JOB}),
    "os.environ in -c": (short_mask, "python -uc \"import os; os.environ.pop('@NAME'); import job\""),
    "os.environ in a library": (empty_mask, "python train.py", {"train.py": "import gpus\n" + JOB, "gpus.py": SETS}),
    "setenv": (empty_mask, "./app", {"app": c_program('setenv("CUDA_VISIBLE_DEVICES", "0", 1);')}),

    "torch beside the script": (lambda machine: no_torch(machine, "src"), "python src/train.py", {"src/train.py": JOB}),
    "torch beside a link's target": (lambda machine: cpu_torch(machine, "src"), "python link.py", {"src/train.py": JOB, "link.py": lambda path, _: path.symlink_to("src/train.py")}),
    "sys.path": (cpu_torch, "python train.py", {"train.py": "import sys\nsys.path[:0] = ['@VALUE']\n" + JOB}),
    "site.addsitedir": (no_torch, "python train.py", {"train.py": "import site\nsite.addsitedir('@VALUE')\n" + JOB}),
    "a job that installs torch": (no_torch, "sh -c 'cp -r @VALUE/* ${PYTHONPATH##*:} && python job.py'"),
    "PYTHONPATH in a script": (cpu_torch, "./run.sh", {"run.sh": RUN_SH}),
}

# fmt: on
