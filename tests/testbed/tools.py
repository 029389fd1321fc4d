"""Real software for the heavier tests. Each piece is installed on first use, and only into a cache directory."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("GPUFLOW_TEST_CACHE") or Path.home() / ".cache/gpuflow-tests")
TORCH_CUDA, TORCHVISION, TORCH_CPU = "2.14.1", "0.29.1", "2.13.0+cpu"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def once(name, make):
    """The directory `name` of the cache. One that was left half made is made again."""
    directory, done = CACHE / name, CACHE / f"{name}.done"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another test process may want it too
        if not (done.exists() and directory.exists()):
            shutil.rmtree(directory, ignore_errors=True)
            make(directory)
            done.touch()
    return directory


def micromamba():
    found = shutil.which("micromamba")
    if found is None:
        raise RuntimeError("these tests need micromamba on PATH")
    return found


def conda_environment(name, *packages, then=lambda directory: None):
    def make(directory):
        run(
            micromamba(),
            "create",
            "-qy",
            "-r",
            CACHE / "mamba",
            "-p",
            directory,
            "--override-channels",
            "-c",
            "conda-forge",
            *packages,
        )
        then(directory)

    return once(name, make)


def python37():
    return conda_environment("python3.7", "python=3.7") / "bin/python"


def tensorflow_2_3():
    def install(directory):
        run(
            directory / "bin/python", "-m", "pip", "install", "-q", "--no-compile", "tensorflow==2.3.0", "protobuf<3.21"
        )

    return conda_environment("tensorflow-2.3", "python=3.7", "pip", then=install) / "bin/python"


def _pip_target(name, *attempts):
    """A directory for PYTHONPATH, from the first list of pip's arguments that works."""

    def make(directory):
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-compile",
            "--no-warn-conflicts",
            "--target",
            str(directory),
        ]
        if not any(subprocess.run([*pip, *arguments]).returncode == 0 for arguments in attempts):
            raise RuntimeError(f"could not install {name}")

    return once(f"{name}-py{sys.version_info[1]}", make)


def torch_cuda():
    return _uv_target(f"torch-{TORCH_CUDA}", f"torch=={TORCH_CUDA}", f"torchvision=={TORCHVISION}")


def torch_cpu():
    pin = f"torch=={TORCH_CPU}"  # from a local wheel house if pip has one, else from PyTorch's index
    return _pip_target("torch-cpu", [pin], [pin, "--extra-index-url", "https://download.pytorch.org/whl/cpu"])


def wheel_alone(pin):
    return _pip_target(pin.replace("==", "-"), ["--no-deps", pin])


def _uv_target(name, *arguments):
    """Several times as fast as pip, for what PyPI has."""
    uv = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--python", sys.executable]
    return once(f"{name}-py{sys.version_info[1]}", lambda directory: run(*uv, "--target", directory, *arguments))


def other_frameworks():
    """They share one set of NVIDIA's wheels for CUDA 12. This onnxruntime is for CUDA 13."""
    pins = ("tensorflow[and-cuda]==2.22.1", "jax[cuda12]==0.10.2", "cupy-cuda12x==14.3.0", "onnxruntime-gpu==1.32.0")
    return _uv_target("other-frameworks", *pins)


def tensorflow_2_16():
    return _uv_target("tensorflow-2.16", "tensorflow==2.16.1", "nvidia-cudnn-cu12==8.9.7.29")


def nvidia_libraries():
    """NVIDIA's link-time stubs and its real user-mode driver."""
    packages = ("cuda-driver-dev_linux-64=13.2", "cuda-nvml-dev=13.2", "cuda-compat-impl=595")
    return conda_environment("nvidia", "--no-deps", *packages)


def _debian_mirror():
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    return subprocess.check_output(command, text=True).split()[0]


def debian_packages(name, *packages, suite=None):
    """Debian's packages, unpacked and not installed. A `suite`, such as `bookworm non-free`, need not be enabled."""

    def make(directory):
        directory.mkdir()
        run("apt-get", "-qq", "update")
        with tempfile.TemporaryDirectory() as state:
            apt = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root"]
            if suite:
                Path(state, "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_debian_mirror()} {suite}\n")
                Path(state, "lists/partial").mkdir(parents=True)
                own = (f"Etc::SourceList={state}/sources.list", "Etc::SourceParts=-", f"State::Lists={state}/lists")
                apt += [word for setting in (*own, f"Cache={state}") for word in ("-o", f"Dir::{setting}")]
                run(*apt, "update")
            run(*apt, "download", *packages, cwd=directory)
        for archive in directory.glob("*.deb"):
            run("dpkg", "--extract", archive, directory)
            archive.unlink()

    return once(name, make)


def debian_driver():
    """The directory of NVIDIA's user-space driver 535, as a distribution installs it."""
    root = debian_packages("nvidia-driver", "libcuda1", "libnvidia-ml1", suite="bookworm non-free")
    return next(root.rglob("libcuda.so.1")).parent


def busybox():
    return next(debian_packages("busybox", "busybox-static").rglob("bin/busybox"))


def kubernetes():
    return conda_environment("kubernetes", "kubernetes-server=1.34", "kubernetes-client=1.34", "etcd=3.4") / "bin"


def coredns():
    return conda_environment("coredns", "coredns") / "bin/coredns"


def helm(major):
    return conda_environment(f"helm{major}", f"kubernetes-helm={major}") / "bin/helm"


def argo():
    return conda_environment("argo", "argo-cli") / "bin/argo"


def container_runtime():
    return debian_packages("runtime", "containerd", "runc", "containernetworking-plugins", "bash-static")


def apptainer():
    return conda_environment("apptainer", "apptainer") / "bin/apptainer"


def mariadb_connector():
    """With Debian's 3.4.10, every query of slurmdbd's fails: "maxmimum allowed number of columns (=0)"."""
    return next(conda_environment("mariadb-connector", "mariadb-connector-c=3.4.8").rglob("libmariadb.so.3"))


def shellcheck():
    return conda_environment("shellcheck", "shellcheck") / "bin/shellcheck"


def actionlint():
    return conda_environment("actionlint", "actionlint") / "bin/actionlint"


def buildah():
    """Debian 12's refuses the relative `--mount` target of flytekit's Dockerfile."""
    return conda_environment("buildah", "buildah") / "bin/buildah"


def _debootstrap(suite, root):
    unpacked = debian_packages("debootstrap", "debootstrap")
    env = {**os.environ, "DEBOOTSTRAP_DIR": str(unpacked / "usr/share/debootstrap")}
    command = [unpacked / "usr/sbin/debootstrap", "--variant=minbase", f"--keyring={_KEYRING}", suite, root]
    run("unshare", "--mount", *command, _debian_mirror(), env=env, stdout=subprocess.DEVNULL)


def debian_12():
    """A root file system like that of `debian:bookworm-slim`."""

    def make(root):
        _debootstrap("bookworm", root)
        shutil.rmtree(root / "var/cache/apt/archives")

    return once("debian-12", make)


def debian_13():
    """A root file system with HTCondor and Slurm. conda-forge has the daemons of neither, and Debian 12 no HTCondor."""

    def make(root):
        _debootstrap("trixie", root)
        quiet = {"env": {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}, "stdout": subprocess.DEVNULL}
        (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")  # installing starts no daemon
        (root / "usr/sbin/policy-rc.d").chmod(0o755)
        install = (
            "apt-get install -qy --no-install-recommends -o Dpkg::Options::=--force-unsafe-io condor python3 "
            "openmpi-bin slurmd slurmctld slurmdbd slurm-client mariadb-server"
        )
        script = f'mount -t proc -o ro proc "$0/proc"; chroot "$0" {install}; chroot "$0" useradd --create-home user'
        run("unshare", "--mount", "--pid", "--fork", "sh", "-ec", script, root, **quiet)

    return once("debian-13-schedulers", make)
