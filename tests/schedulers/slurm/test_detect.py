import pytest

from gpuflow import Site, resolve
from gpuflow.schedulers.slurm.detect import detect_slurm_site
from gpuflow.schedulers.slurm.nodes import parse_nodes


def detected(*rows):
    """Each row has a node's name, partition, GRES and features."""
    listing = "".join("{}|{}|{}|gpu:0|{}|idle|1:00:00|64|512000|up|\n".format(*row.split()) for row in rows)
    fields, notes = detect_slurm_site(parse_nodes(listing), None)
    return fields, " ".join(notes)


@pytest.mark.parametrize(
    ("row", "model"),
    [
        ("n gpu gpu:a100:4(S:0,1) (null)", "A100"),
        ("n gpu gpu:a100:4 ib,80gb", "A100-80GB"),
        ("n gpu gpu:nvidia_a100-sxm4-40gb:4(S:0-1),lscratch:800 (null)", "A100-40GB"),
        ("n gpu gpu:a100:4 intel,cores_40", "A100"),
        ("n gpu gpu:v100:4 cpu-32,mem_32gb", "V100"),
        ("n gpu gpu:tesla:2 skylake,t4", "T4"),
        ("n gpu_h100 gpu:8 (null)", "H100"),
        ("n gpu gpu:2080ti:4 (null)", "RTX2080-Ti"),
    ],
)
def test_the_model_is_read_from_the_type_the_features_or_the_partition(row, model):
    assert detected(row)[0]["gpus"] == [model]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (["a gpu gpu:t4:1 x", "b gpu gpu:l4:1 x", "c cpu* (null) x"], {"gres": "gpu:l4:1", "partition": "gpu"}),
        (["a gpu gpu:1 ib,t4", "b gpu gpu:1 ib,l4"], {"gres": "gpu:1", "constraint": "l4", "partition": "gpu"}),
        (["a t4 gpu:1 x", "b l4 gpu:1 x"], {"gres": "gpu:1", "partition": "l4"}),
        (
            ["a gpu gpu:l4:1 x", "a preempt gpu:l4:1 x", "b preempt gpu:l4:1 x"],
            {"gres": "gpu:l4:1", "partition": "gpu"},
        ),
        (
            ["a t4 gpu:t4:1 x", "a requeue gpu:t4:1 x", "b l4 gpu:l4:1 x", "b requeue gpu:l4:1 x"],
            {"gres": "gpu:l4:1", "partition": "l4"},
        ),
    ],
    ids=["types", "features", "partitions", "preemption", "only preemption has both"],
)
def test_the_detected_site_selects_the_requested_gpu(rows, options):
    plan = resolve("L4", Site(**detected(*rows)[0]))
    assert (plan.placement.sbatch, plan.warnings) == (options, ())


@pytest.mark.parametrize(
    ("rows", "features"),
    [
        (["a p gpu:a100:4 hbm40g", "b p gpu:a100:4 hbm80g"], {"A100-40GB": "hbm40g", "A100-80GB": "hbm80g"}),
        (
            ["a p gpu:4 SKU:V100,GPU_MEM:16GB", "b p gpu:4 SKU:V100,GPU_MEM:32GB", "c p gpu:4 SKU:T4,GPU_MEM:16GB"],
            {"T4": "SKU:T4", "V100-16GB": "SKU:V100&GPU_MEM:16GB", "V100-32GB": "GPU_MEM:32GB"},
        ),
        (["a p gpu:4 l4_a", "b p gpu:4 l4_b", "c p gpu:4 t4"], {"L4": "l4_a|l4_b", "T4": "t4"}),
    ],
)
def test_features_distinguish_sizes_and_variants(rows, features):
    assert detected(*rows)[0]["slurm"]["features"] == features


def test_a_slice_has_its_own_type():
    fields, _ = detected("a gpu gpu:a100:2,gpu:a100_1g.5gb:7 x")
    assert fields["slurm"]["gres_types"] == {"A100": "a100", "mig-1g.5gb": "a100_1g.5gb"}


def test_an_unknown_type_omits_the_list_of_models():
    fields, notes = detected("a gpu gpu:t4:1 x", "b gpu gpu:fast:1 x")
    assert ("gpus" in fields, "the type `fast`, for example on b" in notes) == (False, True)
