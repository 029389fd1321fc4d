import pytest

from gpuflow import ConflictError, GpuSpec, PlanError, Site, SiteError, resolve
from gpuflow.adapter import apply_placement

TYPES = {"gres_types": {"T4": "t4", "L4": "l4", "A100": "a100"}}
FEATURES = {"features": {"T4": "t4", "A100-40GB": "a100&40g", "A100-80GB": "a100&80g"}}
PARTITIONS = {"partitions": {"T4": "small", "A100": "big,preempt"}}


@pytest.mark.parametrize(
    ("spec", "table", "options", "warning"),
    [
        (2, TYPES, {"gres": "gpu:2"}, None),
        ("A100:4", TYPES, {"gres": "gpu:a100:4"}, None),
        ("40GB+", TYPES, {"gres": "gpu:a100:1"}, None),
        ("L4,T4", TYPES, {"gres": "gpu:l4:1"}, "only one GRES type"),
        (GpuSpec("L4,T4", prefer="T4"), TYPES, {"gres": "gpu:t4:1"}, "only one GRES type"),
        ("A100-80GB", TYPES, {"gres": "gpu:a100:1"}, "same names for the A100-40GB"),
        ("A100-80GB", TYPES | FEATURES, {"gres": "gpu:a100:1", "constraint": "a100&80g"}, None),
        ("T4,A100-80GB", FEATURES, {"gres": "gpu:1", "constraint": "t4|(a100&80g)"}, None),
        (
            GpuSpec("T4,A100-80GB", prefer="T4"),
            FEATURES,
            {"gres": "gpu:1", "constraint": "t4|(a100&80g)", "prefer": "t4"},
            None,
        ),
        ("A100", PARTITIONS | {"partition": "all"}, {"gres": "gpu:1", "partition": "big,preempt"}, None),
        (1, PARTITIONS | {"partition": "all"}, {"gres": "gpu:1", "partition": "all"}, None),
        (1, PARTITIONS, {"gres": "gpu:1", "partition": "small,big,preempt"}, None),
        (GpuSpec("A100", mig="1g.5gb"), {"gres_types": {"mig-1g.5gb": "1g.5gb"}}, {"gres": "gpu:1g.5gb:1"}, None),
        ("A100", {}, {"gres": "gpu:1"}, "Nothing in site `slurm` selects A100"),
        (0, {"partition": "gpu", "account": "lab", "time": "1-00"}, {"account": "lab", "time": "1-00"}, None),
    ],
)
def test_a_request_uses_the_sites_names(spec, table, options, warning):
    plan = resolve(spec, Site("slurm", slurm=table))
    assert plan.placement.sbatch == options
    assert [warning in message for message in plan.warnings] == ([True] if warning else [])


def test_a_build_keeps_the_job_off_gpus_that_it_cannot_use():
    site = Site("slurm", slurm={"gres_types": {"K80": "k80", "A100": "a100"}})
    assert resolve(GpuSpec(torch="2.9.0"), site).placement.sbatch == {"gres": "gpu:a100:1"}


def test_a_model_that_the_site_does_not_name_is_refused():
    with pytest.raises(PlanError, match=r"for H100.*\(T4, L4, A100\)"):
        resolve("H100", Site(slurm=TYPES))


def test_a_slurm_plan_cannot_be_applied_to_a_pod():
    with pytest.raises(ConflictError, match="Slurm site"):
        apply_placement({"spec": {"containers": [{"name": "a"}]}}, resolve("T4", Site(slurm=TYPES)).placement, "a")


@pytest.mark.parametrize("value", ["a\n#SBATCH --gres=gpu:0", "a\n", "a --gres=gpu:0", "a#b", "$a", "-a", "'a", ""])
@pytest.mark.parametrize("key", ["partition", "account", "qos", "time", "gres_types", "features", "partitions"])
def test_no_value_of_the_site_can_add_a_directive(key, value):
    with pytest.raises(SiteError, match="is not"):
        Site(slurm={key: {"T4": value} if key in ("gres_types", "features", "partitions") else value})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('partiton = "gpu"', "partition"),
        ('container_runtime = "docker"', "apptainer"),
        ('gres_types = {A1000000 = "a"}', "A1000000"),
        ('gres_types = "a100"', "gres_types"),
        ('time = "4h"', "4:00:00"),
    ],
)
def test_a_mistake_in_the_table_is_named(line, message, cli, tmp_path):
    (tmp_path / "gpuflow.toml").write_text(f"[sites.hpc.slurm]\n{line}\n")
    done = cli("plan", "1")
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
