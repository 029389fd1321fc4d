"""The GPU is present, but a permission or a mask such as CUDA_VISIBLE_DEVICES keeps the task from using it."""

from __future__ import annotations

from ..cause import AT_FRAMEWORK_IMPORT, AT_GPU_IMPORT, NEVER, NODE, WARNING, Fault, cause
from ..facts import DeviceNode
from .view import View

_CONTROL_NODES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/kfd")


def _nodes_with_error(view: View, error: str) -> list[DeviceNode]:
    return [node for node in view.nodes if node.error == error]


@cause(
    "device-access-denied",
    "The container's device cgroup denies access to the driver's control node.",
    "Restart the container. If it recurs after `systemctl daemon-reload`, have an administrator switch the "
    "node's container runtime to CDI.",
    blame=NODE,
    kubernetes="Recreate the pod. If it recurs after `systemctl daemon-reload`, have an administrator switch "
    "the device plugin to CDI, or set its `compatWithCPUManager`.",
    how_to_confirm="The GPU worked when the container started, but opening /dev/nvidiactl now gives EPERM.",
)
def device_access_denied(view: View) -> Fault | None:
    """`/dev/nvidiactl` or `/dev/kfd` exists, but opening it fails with EPERM. EPERM on other jobs' GPUs is normal."""
    denied = [node for node in _nodes_with_error(view, "EPERM") if node.path in _CONTROL_NODES]
    if view.gpus or not denied:
        return None
    evidence = [f"opening {node.path} gives EPERM" for node in denied]
    return Fault("The device cgroup denies this task access to the GPU driver.", evidence)


@cause(
    "device-permission",
    "The task's user has no permission to open the GPU's device nodes.",
    "Add the user to the group that owns them (often `render` or `video`), and log in again.",
    kubernetes="Add the owning group's id to the pod's `securityContext.supplementalGroups`.",
    docker="Start the container with `--group-add` and the owning group's id.",
    how_to_confirm="The job works as root, and `id` does not list the group that owns /dev/kfd or /dev/nvidia*.",
    stops=AT_GPU_IMPORT,
)
def device_permission(view: View) -> Fault | None:
    """Too few GPUs are usable, and opening a device node fails with EACCES. (A device cgroup causes EPERM instead.)"""
    refused = _nodes_with_error(view, "EACCES")
    blocks_all_gpus = any(node.path in _CONTROL_NODES for node in refused) or not view.unmasked
    too_few = len(view.unmasked or view.gpus) < view.expected.needed
    if not refused or not (too_few if view.gpus else blocks_all_gpus):
        return None
    evidence = [f"opening {node.path} gives EACCES; its group is {node.group or 'unknown'}" for node in refused]
    hint = f"The task needs the group {refused[0].group}." if refused[0].group else ""
    return Fault(f"User {view.facts.host.uid} has no permission to open the GPU's device nodes.", evidence, hint)


@cause(
    "visible-devices-wrong",
    "CUDA_VISIBLE_DEVICES, its AMD counterpart or JAX_PLATFORMS hides the task's GPUs.",
    "Unset the variable, or name only GPUs that exist. They are numbered from 0.",
    kubernetes="Remove the variable from the pod and the image: a container sees only its own GPUs, numbered from 0.",
    htcondor="Do not set the variable or copy it with `getenv`: HTCondor sets it for the job.",
    slurm="Do not set the variable: Slurm sets it for the job.",
    how_to_confirm="The job works with CUDA_VISIBLE_DEVICES (or HIP_ and ROCR_) unset.",
    stops=AT_GPU_IMPORT,
)
def visible_devices_wrong(view: View) -> Fault | None:
    """The variable is empty or names devices that do not exist, and the driver sees more GPUs without it. A shortened
    `GPU-` UUID is a valid name. JAX_PLATFORMS=cpu is also reported, but it stops a job only if the spec names JAX and
    the job inherited the variable instead of setting it."""
    unmasked = view.unmasked or ()
    if not view.masks or len(unmasked) <= len(view.gpus) or len(view.gpus) >= view.expected.needed:
        return None
    mask = view.masks[-1]
    if view.gpus and (
        view.is_masked_to_rank_share or view.expected.partial or view.env[mask].count(",") < len(view.gpus)
    ):
        return None  # every entry names a real GPU, or the task is expected to see fewer
    if view.env[mask] and view.env[mask] == view.env.get("_CONDOR_AssignedGPUs"):
        return None  # HTCondor set this mask
    evidence = [
        *map(view.variable, view.masks),
        f"visible with it: {len(view.gpus)}; without it: {len(unmasked)}",
    ]
    return Fault(f"{' or '.join(view.masks)} hides GPUs that this task needs.", evidence)


def _jax_kept_on_cpu(view: View) -> Fault | None:
    jax, moment = view.facts.framework("jax"), view.facts.moment
    if jax not in view.gpu_builds or view.expected.framework not in (None, "jax"):
        return None  # a job that uses another framework often keeps JAX on the CPU on purpose
    for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
        first, *others = view.env.get(name, "").replace(" ", "").split(",")
        if first == "cpu":  # the first platform is JAX's default
            # The job may still unset the variable. The setting counts as deliberate if the job set it, or if it
            # only selects the default device.
            stops = AT_FRAMEWORK_IMPORT if moment and moment.library else AT_GPU_IMPORT
            is_default_only = name != "JAX_PLATFORMS" or set(others) - {"", "tpu"}
            is_deliberate = is_default_only or not view.expected.names_framework or (moment and moment.has_own_mask)
            return Fault(
                f"{view.variable(name)} keeps JAX off the GPU" + (" by default." if is_default_only else "."),
                severity=WARNING if view.facts.target or is_default_only else view.severity_for("jax"),
                stops=NEVER if is_deliberate else stops,
                fix=f"Unset {name}. Look for it in the image, the job's variables and the shell's start-up files.",
            )
    return None


# The same cause with a separate rule, because in this case the driver still shows the GPU.
jax_kept_on_cpu = visible_devices_wrong._replace(rule=_jax_kept_on_cpu)
