"""When the body raises, the devices are probed again."""

import pytest

from gpuflow import GpuSpec
from tests.support.machine import T4, becomes

FAIL = "raise ValueError('unspecified launch failure')"
DENY = "os.makedirs(path := os.environ['FAKE_ROOT'] + '/errno/dev'); open(path + '/{}', 'w').write('{}'); "


@pytest.mark.parametrize(
    ("change", "evidence"),
    [
        (becomes(init=999), "returns 999 now"),
        (becomes(";lost-later"), "GPU 1 (Tesla T4) has fallen off the bus"),
        (becomes("ecc;"), "2 uncorrected ECC errors"),
        (becomes("remap-failed;"), "failed to remap"),
        (becomes("xid=119;"), "Xid 119"),
        (DENY.format("nvidia1", 1), "but shows 1 now"),
        (DENY.format("nvidiactl", 1), "device-access-denied"),
    ],
    ids=lambda value: "" if "os." in value else value,
)
def test_a_gpu_failure_turns_the_exception_into_a_node_error(change, evidence, task, machine):
    machine.driver(T4, T4).health("")
    ended = task(change + FAIL, 2)
    assert (ended.raised, ended.codes) == (["NodeError", "ValueError"], ["error gpu-hardware-fault"])
    assert (ended.report.exit_code, ended.log.count(evidence)) == (75, 1)


@pytest.mark.parametrize(
    ("before", "change"),
    [
        pytest.param("", "", id="nothing"),
        pytest.param("", becomes("used=99 exclusive"), id="it holds the card itself"),
        pytest.param("", becomes("xid=43"), id="its own Xid"),
        pytest.param("", becomes(init=2), id="it has used up the memory"),
        pytest.param("", "os.environ.update(CUDA_VISIBLE_DEVICES='', LD_LIBRARY_PATH=''); ", id="its own variables"),
        pytest.param("", DENY.format("nvidiactl", 13), id="it has dropped its privileges"),
        pytest.param("ecc", "", id="an old ECC count"),
        pytest.param("", becomes(";lost"), id="another job's GPU"),
    ],
)
def test_the_exception_is_unchanged_on_a_healthy_gpu(before, change, task, machine):
    machine.driver().health(before)
    ended = task(change + FAIL)
    assert (ended.raised, ended.report.ok) == (["ValueError"], True)


def test_a_gpu_that_was_never_visible_is_not_a_node_fault(task, machine):
    machine.driver().health("").set(CUDA_VISIBLE_DEVICES="")
    assert task(FAIL).raised == ["ValueError"]


@pytest.mark.parametrize(("spec", "ignore"), [(GpuSpec(check="warn"), ""), (1, "gpu-hardware-fault")])
def test_a_check_that_only_warns_changes_no_exception(spec, ignore, task, machine):
    machine.driver().set(GPUFLOW_IGNORE=ignore)
    ended = task(becomes(init=999) + FAIL, spec)
    assert (ended.raised, "error[gpu-hardware-fault]" in ended.log) == (["ValueError"], not ignore)


def test_a_gpu_failure_only_warns_if_the_body_succeeds(task, machine):
    machine.driver().health("")
    ended = task(becomes("lost-later"))
    assert (ended.raised, ended.codes) == ([], ["warning gpu-hardware-fault"])


def test_the_samples_are_used_if_the_second_probe_cannot_start(task, machine):
    machine.driver().health("")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)); "
    assert task(becomes("lost-later") + limit + FAIL).raised == ["NodeError", "ValueError"]


def test_a_card_that_has_lost_its_uuid_is_found_without_samples(task, machine):
    machine.driver(T4, T4).health("").set(SLURM_SHARDS_ON_NODE=1)
    assert "GPU 1 (Tesla T4) has fallen off the bus" in task(becomes(";lost") + FAIL, 2).log


def test_an_xid_is_read_while_other_calls_hang(task, machine):
    machine.driver().health("")
    assert "reported Xid 119" in task("wait_for_first_sample(); " + becomes("xid=119 hang") + FAIL).log


@pytest.mark.parametrize("result", ["crash", pytest.param("hang", marks=pytest.mark.slow)])
def test_a_driver_that_no_longer_answers_is_a_warning(result, task, machine):
    machine.driver().health("load=50")
    ended = task(becomes(init=result) + FAIL)
    assert (ended.raised, ended.codes) == (["ValueError"], ["warning check-incomplete"])
    assert "cuInit ended with" in ended.log
