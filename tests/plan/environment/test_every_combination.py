"""Every release, GPU and driver branch, against a reading of the tables that shares no code with the planner."""

import itertools

import pytest

from gpuflow import GpuSpec, PlanError, Site, resolve
from gpuflow.catalog.drivers import TOOLKIT_DRIVERS
from gpuflow.catalog.gpus import ARM_ONLY, DEFAULT_GPUS
from gpuflow.catalog.torch import RELEASES, ROCM_TARGETS
from tests.support.marks import slow_except

BRANCHES = sorted({440, *(int(driver.split(".")[0]) for driver in TOOLKIT_DRIVERS.values())})
FIRST_BRANCH = {"11": 450, "12": 525, "13": 580}
ONE_OF_EACH_CHIP = {gpu.capability or gpu.gfx: gpu for gpu in reversed(DEFAULT_GPUS)}.values()


def runs(release, wheel, gpu, branch):
    """True, False, or None where the tables do not say."""
    if gpu.vendor == "amd":
        targets = ROCM_TARGETS.get(f"{release.version}+{wheel.index}", ROCM_TARGETS.get(wheel.index))
        return wheel.index.startswith("rocm") and targets and gpu.gfx in targets.split()
    if not wheel.index.startswith("cu") or (branch and branch < FIRST_BRANCH[wheel.index[2:4]]):
        return False
    if wheel.sass is None:
        return None
    major, minor = map(int, gpu.capability.split("."))
    if any(sm // 10 == major and sm % 10 <= minor for sm in wheel.sass):
        return True
    toolkit_driver = TOOLKIT_DRIVERS[int(wheel.index[2:4]), int(wheel.index[4])]
    return any(sm <= major * 10 + minor for sm in wheel.ptx) and (
        not branch or branch >= int(toolkit_driver.split(".")[0])
    )


@pytest.mark.parametrize("arch", slow_except(["x86_64", "aarch64"], "x86_64"))
@pytest.mark.parametrize("branch", slow_except([None, *BRANCHES], None, *FIRST_BRANCH.values()))
def test_no_chosen_build_fails_and_nothing_that_runs_is_refused(branch, arch):
    site = Site(driver=branch and str(branch), arch=arch, labels="none")
    for gpu in ONE_OF_EACH_CHIP:
        newest = None
        for release in RELEASES:
            verdicts = {
                wheel.index: runs(release, wheel, gpu, branch) for wheel in release.wheels if wheel.arch == arch
            }
            newest = release.version if any(verdicts.values()) else newest
            try:
                plan = resolve(GpuSpec(gpu.name, torch=release.version), site)
            except PlanError:
                assert not any(verdicts.values()), (gpu.name, release.version)
                continue
            version, index = plan.environment.packages["torch"].split("+")
            said_unknown = any("unknown whether" in warning for warning in plan.warnings)
            assert version == release.version
            assert verdicts[index] or (verdicts[index] is None and said_unknown and not any(verdicts.values())), (
                gpu.name,
                version,
            )
        if newest:
            assert resolve(GpuSpec(gpu.name, torch="latest"), site).environment.torch.startswith(f"{newest}+")


def test_with_two_gpus_the_build_runs_on_both():
    nvidia = [gpu for gpu in ONE_OF_EACH_CHIP if gpu.capability and gpu.family not in ARM_ONLY]
    for release, pair in itertools.product(RELEASES[::4], itertools.combinations(nvidia, 2)):
        good = [
            wheel.index
            for wheel in release.wheels
            if wheel.arch == "x86_64" and all(runs(release, wheel, gpu, None) for gpu in pair)
        ]
        try:
            chosen = resolve(
                GpuSpec(models=[gpu.name for gpu in pair], torch=release.version), Site(labels="none")
            ).environment.torch
        except PlanError:
            assert not good
        else:
            assert chosen.split("+")[1] in good


def test_orin_gets_a_build_only_from_cuda_13_2_on():
    assert resolve(GpuSpec("Orin", torch="latest")).environment.cuda >= "13.2"
    with pytest.raises(PlanError, match="no build for the Orin"):
        resolve(GpuSpec("Orin", torch="2.6.0"))


@pytest.mark.parametrize(("request_", "selects"), [("16GB", False), ("16GB+", False), ("T4", False), ("T4G", True)])
def test_a_small_arm_node_is_selected_only_by_name(request_, selects):
    placement = resolve(request_, Site(labels="karpenter")).placement
    assert ("t4g" in str([placement.node_terms, placement.node_selector])) == selects
