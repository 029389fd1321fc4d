import copy
import dataclasses
import inspect
import pickle
from pathlib import Path

import pydantic
import pytest

from gpuflow import GpuModel, GpuSpec, PlanError, Site, SiteError, SpecError, resolve

FULL = GpuSpec("A100:2", torch="2.6", cuda="12", packages=["numpy==2.1", "rich"], env={"A": 1}, shm="8GB", check="warn")


def test_a_spec_is_a_frozen_value():
    assert pickle.loads(pickle.dumps(FULL)) == copy.deepcopy(FULL) == GpuSpec(**FULL.to_dict()) == eval(repr(FULL))
    assert len({FULL, FULL.replace(), dataclasses.replace(FULL)}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        FULL.count = 3
    with pytest.raises(TypeError):
        FULL.env["B"] = "2"


def test_values_are_normalized():
    assert (FULL.packages, FULL.env, FULL.shm) == ({"numpy": "2.1", "rich": ""}, {"A": "1"}, "8Gi")
    assert GpuSpec(cuda="cu118", min_capability="sm_86", min_memory="24 GiB") == GpuSpec(
        cuda="11.8.0", min_capability=8.6, min_memory=24
    )
    assert GpuSpec(torch="2.6.0+cu124") == GpuSpec(packages={"torch": "2.6.0"}, cuda="12.4")


def test_replace_returns_a_modified_copy():
    assert FULL.replace(count=4, shm=None) == GpuSpec(**{**FULL.to_dict(), "count": 4, "shm": None})
    assert GpuSpec("A100:2", torch="2.6").replace("MI300X") == GpuSpec("MI300X", torch="2.6")
    assert GpuSpec("A100:2").replace(models="MI300X") == GpuSpec("MI300X:2")
    assert GpuSpec("amd:2").replace(resource_key="example.com/gpu").vendor == "amd"
    with pytest.raises(SpecError, match="Did you mean `torch`"):
        FULL.replace(troch="2.6")


def test_a_part_may_be_repeated_with_the_same_value():
    assert GpuSpec("A100:2", count=2, vendor="NVIDIA") == GpuSpec("A100:2")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"request": "A100:2", "count": 4}, "`count` twice, as 2 and as 4"),
        ({"count": 0.5}, "`0.5` is not a whole number.*MIG"),
        ({"count": True}, "`True` is not a count"),
        ({"models": ["A1000"]}, "`A1000` is not a known GPU. Did you mean `A100`"),
        ({"request": "MI300X", "cuda": "12.4"}, "`cuda=12.4` is for nvidia GPUs, but the MI300X is amd"),
        ({"request": "T4,MI300X"}, "the MI300X is for amd"),
        ({"request": "T4", "resource_key": "amd.com/gpu"}, "`amd.com/gpu` is for amd"),
        ({"resource_key": "gpu"}, "Did you mean `nvidia.com/gpu`"),
        ({"mig": "1g.5gb", "resource_key": "nvidia.com/mig-2g.10gb"}, "does not match the resource key"),
        ({"torch": 2.1}, "Put it in quotes"),
        ({"torch": ">=2"}, "`>=2` is not a torch version"),
        ({"torch": "2.6.0", "packages": ["torch==2.5.1"]}, "`torch` is given twice"),
        ({"packages": ["torch==2.6.0+cpu"]}, "is the CPU build"),
        ({"packages": ["--index-url=x"]}, "not a requirement"),
        ({"packages": {"a": "1\n--index-url x"}}, "not a valid pip requirement"),
        ({"conda": {"numpy": "1; rm -rf ~"}}, "not a requirement"),
        ({"torch": "2.6", "framework": "jax"}, "two frameworks"),
        ({"framework": "pytorch"}, "Did you mean `torch`"),
        ({"shm": 6000}, "`6000` is not a size with a unit"),
        ({"env": {"A B": "1"}}, "`A B` is not the name of a variable"),
        ({"image": "a b"}, "`a b` is not the name of an image"),
        ({"runtime_class": "NVIDIA"}, "`NVIDIA` is not the name of a runtime class"),
        ({"check": False}, "strict, warn, off"),
    ],
)
def test_bad_input_names_the_value_and_the_way_out(fields, message):
    with pytest.raises(SpecError, match=message):
        GpuSpec(**fields)


def test_a_spec_is_a_pydantic_field():
    class Settings(pydantic.BaseModel):
        gpu: GpuSpec

    for given in ("T4:2", {"request": "T4", "count": 2}, GpuSpec("T4:2")):
        assert Settings(gpu=given).gpu == GpuSpec("T4:2")
    assert Settings.model_validate_json(Settings(gpu=FULL).model_dump_json()).gpu == FULL
    assert "anyOf" in Settings.model_json_schema()["properties"]["gpu"]
    with pytest.raises(pydantic.ValidationError, match="Did you mean"):
        Settings(gpu="H1000")


def test_every_field_is_an_argument_and_a_flag(cli):
    names = [field.name for field in dataclasses.fields(GpuSpec)]
    assert list(inspect.signature(GpuSpec).parameters) == ["request", *names]
    help_text = cli("plan", "--help").stdout
    assert [name for name in names if f"--{name.replace('_', '-')} " not in help_text] == []


SITE = Site(aliases={"large": "A100-80GB:4", "two": 2, "loop": "@large", "typo": "H1000"})


@pytest.mark.parametrize(
    ("spec", "meant"),
    [
        ("@large", "A100-80GB:4"),
        ("@two", 2),
        ("@large:1", "A100-80GB:1"),
        (GpuSpec("@large", torch="2.6.0"), GpuSpec("A100-80GB:4", torch="2.6.0")),
        (GpuSpec("@large").replace(count=0), 0),
        (GpuSpec("T4:2", shm="1Gi").replace("@large"), GpuSpec("A100-80GB:4", shm="1Gi")),
        (GpuSpec(**GpuSpec("@large").to_dict()), "A100-80GB:4"),
    ],
    ids=str,
)
def test_an_alias_stands_for_the_sites_request(spec, meant):
    assert resolve(spec, SITE) == resolve(meant, SITE)


@pytest.mark.parametrize(
    ("request_", "error", "message"),
    [
        ("@larg", PlanError, "Did you mean `@large`"),
        ("@loop", SiteError, "cannot refer to another alias"),
        ("@typo", SiteError, "alias `typo`.*`H100`"),
        ("@", SpecError, "not an alias"),
    ],
)
def test_a_bad_alias(request_, error, message):
    with pytest.raises(error, match=message):
        resolve(request_, SITE)


def test_an_alias_on_the_command_line(cli):
    Path("gpuflow.toml").write_text('[sites.lab]\naliases = {large = "T4:2"}')
    assert cli("render", "htcondor", "@large", "--", "a").stdout == cli("render", "htcondor", "T4:2", "--", "a").stdout
    assert cli("plan", "@small").exit_code == 1


def test_a_model_of_a_site_made_in_code_works_in_a_spec():
    site = Site(labels="none", models=[GpuModel("Z900", "9.0", 48)])
    assert resolve(GpuSpec("z900:2"), site) == resolve("Z900:2", site)
