"""Plans from the requirements files and environment files that people have."""

import json
import pickle
import re
from pathlib import Path

import pytest

from gpuflow import Build, GpuflowError, GpuSpec, Plan, PlanError, Site, SpecError, resolve
from gpuflow.catalog.torch_index import PYTORCH_INDEX
from gpuflow.exports.formats import FORMATS

SITE = Site(driver="550.54.15")
INDEX = f"--extra-index-url {PYTORCH_INDEX}"
PRIVATE = "--extra-index-url https://a.invalid/simple"
WHEEL = "https://a.invalid/torch-2.4.0%2Bcu121-cp311-cp311-linux_x86_64.whl"
HASH = "--hash=sha256:" + "a" * 64


def pages(index, *more):
    return [f"--find-links {PYTORCH_INDEX}/{index}/{project}/" for project in ("torch", *more)]


def from_requirements(*lines, request="A100", site=SITE, **fields):
    Path("requirements.txt").write_text("\n".join(lines))
    return resolve(GpuSpec(request, requirements="requirements.txt", **fields), site)


def from_conda(*dependencies, request="A100", pip=(), channels=(), **fields):
    content = {"channels": channels, "dependencies": [*dependencies, {"pip": pip}]}
    Path("environment.yml").write_text(json.dumps(content))
    return resolve(GpuSpec(request, conda="environment.yml", **fields), SITE)


@pytest.mark.parametrize(
    ("lines", "planned"),
    [
        (
            [f"{INDEX}/cu118", "torch==2.1.2+cu118", "torchvision==0.16.2+cu118  # goes with it", "numpy<2"],
            [
                *pages("cu118", "torchvision", "torchaudio"),
                "torch==2.1.2+cu118",
                "torchvision==0.16.2+cu118",
                "numpy<2",
            ],
        ),
        ([WHEEL, "xformers"], ["xformers>=0.0.27.post1,<=0.0.27.post2", WHEEL]),
        (["torch==2.5"], ["torch==2.5"]),
        (["torch==2.5.*"], ["torch==2.5.*"]),
        (["torch!=2.7,<2.8"], ["torch!=2.7,<2.8"]),
        (["torch>=2.1", "Torch[optree]<2.3"], ["torch[optree]>=2.1,<2.3"]),
        (
            ["torch==2.6.0; sys_platform == 'linux'", "torch==2.5.1; sys_platform == 'darwin'"],
            ["torch==2.6.0"],
        ),
        (["torch==2.5.1; sys_platform == 'darwin'", "rich"], ["rich"]),
        (
            ["-i https://a.invalid/whl/cu118", "torch"],
            [
                "--find-links https://a.invalid/whl/cu118/torch/",
                "-i https://a.invalid/whl/cu118",
                "torch>=2.0.0,<=2.7.1",
            ],
        ),
        ([f"-i {PYTORCH_INDEX}/cu118", "torch"], [*pages("cu118"), "torch>=2.0.0,<=2.7.1"]),
        (
            [f"-i {PYTORCH_INDEX}/cu118", PRIVATE, "torch"],
            [*pages("cu118"), f"-i {PYTORCH_INDEX}/cu118", PRIVATE, "torch>=2.0.0,<=2.7.1"],
        ),
        (
            [f"{INDEX}/cu124", "torch==2.6.0", "torchao"],
            [*pages("cu124"), f"{INDEX}/cu124", "torch==2.6.0+cu124", "torchao"],
        ),
        ([f"{INDEX}/cu117", "torch==2.1.2"], [*pages("cu121"), f"{INDEX}/cu117", "torch==2.1.2+cu121"]),
        (
            ["torch", "torchvision==0.16.2+cu118"],
            [*pages("cu118", "torchvision"), "torch==2.1.2+cu118", "torchvision==0.16.2+cu118"],
        ),
        (
            ["torch==1.12.1+cu113", "torchaudio==0.12.1"],
            [*pages("cu113", "torchaudio"), "torch==1.12.1+cu113", "torchaudio==0.12.1"],
        ),
        (["torch>=1.7,<1.12"], ["torch>=1.7,<1.12"]),
        (
            ["torch==2.7.0.dev20250201+cu128"],
            [*pages("nightly/cu128", "pytorch-triton"), "torch==2.7.0.dev20250201+cu128"],
        ),
        (["--pre", f"{INDEX}/nightly/cu128", "torch"], ["--pre", f"{INDEX}/nightly/cu128", "torch"]),
        (["torch==2.6.0a0+ecf3bae40a.nv25.1"], ["torch==2.6.0a0+ecf3bae40a.nv25.1"]),
    ],
)
def test_the_torch_of_a_requirements_file(lines, planned):
    plan = from_requirements(*lines)
    assert plan.environment.requirements_file() == planned
    assert bool(plan.warnings) == any(re.search(r"torch[=><].*(1\.12|dev|a0)|nightly", line) for line in lines)


OTHER_LINES = [
    "--find-links https://a.invalid/torch-2.4.0+cu121.html",
    "--extra-index-url https://${TOKEN}@a.invalid/simple",
    "--no-binary :all:",
    "git+https://a.invalid/lab/metrics.git@v1",
    "-e git+https://a.invalid/lab/tok.git@main#egg=tok",
    "-e .",
    "extensions/raster",
    "pkg[a] @ https://a.invalid/pkg.zip",
    "pywin32==306; sys_platform == 'win32'",
    "scipy==1.10; python_version < '3.9'",
    "scipy==1.13; python_version >= '3.9'",
    "tool==${VERSION}",
    "fast --config-settings a=b",
]


def test_lines_that_gpuflow_need_not_understand_pass_through_unchanged():
    for plan in (from_requirements(*OTHER_LINES), from_conda("python=3.11", pip=OTHER_LINES)):
        assert sorted(plan.environment.requirements_file()) == sorted(OTHER_LINES)
        assert all(json.dumps(line) in FORMATS["conda"](plan.environment) for line in OTHER_LINES)
        assert "`-e .`, `extensions/raster` are local paths" in plan.warnings[0]


def test_a_spec_and_its_plan_are_stored_whole_and_open_without_the_file():
    plan = from_requirements("torch==2.6.0", *OTHER_LINES)
    spec = GpuSpec("A100", requirements="requirements.txt")
    Path("requirements.txt").unlink()
    for stored in (GpuSpec(**json.loads(json.dumps(spec.to_dict()))), pickle.loads(pickle.dumps(spec)), spec.replace()):
        assert (stored, resolve(stored, SITE)) == (spec, plan)
    assert Plan.from_dict(json.loads(plan.to_json())) == plan


def test_constraints_bind_what_is_listed_and_install_nothing():
    Path("pins.txt").write_text("torch<2.3\nnumpy<2\nurllib3<2")
    environment = from_requirements("-c pins.txt", "torch", "numpy>=1.2").environment
    assert environment.requirements() == ["torch<2.3", "numpy>=1.2,<2"]
    assert (environment.pip_options, environment.constraints) == (("-c pins.txt",), ("urllib3<2",))
    assert 'constraint-dependencies = ["urllib3<2"]' in FORMATS["uv"](environment)


def test_markers_are_evaluated_for_the_targets_cpu_and_python():
    lines = ["torch==2.6.0; platform_machine == 'x86_64'", "torch==2.10.0; platform_machine == 'aarch64'"]
    assert from_requirements(*lines, request="GH200").environment.torch == "2.10.0+cu126"
    lines = ["torch==2.2.2; python_version < '3.10'", "torch==2.6.0; python_version >= '3.10'"]
    assert from_requirements(*lines, python="3.9").environment.torch == "2.2.2+cu121"
    assert from_requirements(*lines).environment.pythons == ("3.10", "3.11", "3.12", "3.13")


def test_the_spec_and_the_file_both_apply():
    plan = from_requirements("torch>=2", "numpy<2", torch="2.6", cuda="11.8", packages=["numpy>=1.2"])
    assert plan.environment.requirements() == ["torch==2.6.0+cu118", "numpy>=1.2", "numpy<2"]
    assert (plan.expectation.framework, plan.expectation.torch) == ("torch", "2.6.0+cu118")


@pytest.mark.parametrize(
    ("lines", "fields", "said"),
    [
        (["torch==2.5.1"], {"torch": "2.6.0"}, "requirements.txt: `torch` is given twice"),
        ([f"torch @ {WHEEL}"], {"request": "B200"}, "no build for the B200"),
        ([WHEEL], {"torch": "2.6.0"}, "`torch` is given twice"),
        (["torch; python_version ~= 'abc'"], {}, "requirements.txt:1"),
        (["torch==2.6.0+cpu"], {}, "is the CPU build"),
        ([f"{INDEX}/cpu", "torch==2.6.0"], {}, "the `cpu` index"),
        (["torch==2.6.0+rocm6.1"], {}, "is for amd GPUs"),
        (["torch==2.6.0+cu124"], {"request": "MI300X"}, "is for nvidia GPUs"),
        (["torch==2.1.2+cu118"], {"request": "B200"}, "with requirements.txt, torch 2.1.2 has no build for the B200"),
        (["torch==2.6.0", "torchvision>=0.22"], {}, "0.21.0 does"),
    ],
)
def test_a_contradiction_is_refused(lines, fields, said):
    with pytest.raises(GpuflowError, match=said):
        from_requirements(*lines, **fields)


LOCKS = [
    [f"torch==2.7.0 {HASH}", f"numpy==2.1.0 {HASH}"],
    ["torch==2.7.0", "nvidia-cuda-runtime-cu12==12.6.77", "torchvision==0.22.0"],
]


@pytest.mark.parametrize("lines", LOCKS, ids=["hashes", "frozen"])
def test_a_lock_is_checked_but_never_overridden(lines):
    plan = from_requirements(*lines)
    assert (plan.environment.requirements_file(), plan.expectation.torch) == (lines, "2.7.0+cu126")
    for fields in ({"request": "B200"}, {"cuda": "12.8"}, {"site": Site(driver="470.199.02")}):
        with pytest.raises(PlanError, match=r"locks torch 2\.7\.0\+cu126.*lock again"):
            from_requirements(*lines, **fields)


def test_no_credential_is_printed(cli):
    secret = "https://me:hunter2@a.invalid"
    Path("requirements.txt").write_text(
        f"-i {secret}/whl/cu118\ntorch\n-r {secret}/r.txt?token=hunter2\na @ {secret}/a.zip"
    )
    for arguments in (["plan"], ["render", "htcondor", "--check", "off"]):
        done = cli(*arguments, "--requirements", "requirements.txt", *["--", "a"] * (arguments[0] == "render"))
        assert (done.exit_code, "hunter2" in done.stdout + done.stderr) == (0, False)
    assert secret in cli("plan", "--requirements", "requirements.txt", "--format", "requirements").stdout


def test_no_repr_holds_a_credential():
    secret = "https://me:hunter2@a.invalid"
    Path("requirements.txt").write_text(f"-i {secret}/simple\ntorch==2.6.0\n-f https://a.invalid/?token=hunter2")
    site = Site(wheel_mirror=f"{secret}/whl", builds=[Build("2.17.0", "cu140", index_url=secret)])
    spec = GpuSpec(
        requirements="requirements.txt",
        packages=[f"torchmetrics @ {secret}/a.zip"],
        conda=["numpy"],
        conda_channels=["https://a.invalid/t/hunter2/main"],
        env={"PIP_INDEX_URL": secret, "HF_TOKEN": "hunter2", "TOKENIZERS_PARALLELISM": "disabled"},
    )
    plan = resolve(spec, site)
    for value in (spec, site, site.builds, plan, plan.environment, plan.placement):
        assert "hunter2" not in repr(value)
    assert "'TOKENIZERS_PARALLELISM': 'disabled'" in repr(plan)


@pytest.mark.parametrize("channels", [["https://a.invalid/corp", "nodefaults"], ["corp", "conda-forge", "defaults"]])
def test_the_users_channels_are_the_only_ones(channels):
    environment = from_conda("pytorch=2.5", channels=channels).environment
    assert list(environment.conda_channels) == channels
    assert re.findall(r'  - "(.*)"', FORMATS["conda"](environment).partition("dependencies")[0]) == channels
    # Only conda-forge is known to have `cuda-version`, and its own form of build strings.
    planned = ["pytorch=2.5.*=cuda12*", "cuda-version=12.*"] if "conda-forge" in channels else ["pytorch=2.5.*=*cu*12*"]
    assert [spec for spec in environment.conda_specs() if spec != "pip"] == planned
    assert "cuda-version=12.4" in from_conda("cuda-version=12.4", channels=channels).environment.conda_specs()


def test_a_file_given_as_a_package_names_the_right_flag():
    with pytest.raises(SpecError, match="--requirements"):
        GpuSpec(packages=["requirements.txt"])


@pytest.mark.parametrize(
    ("dependencies", "planned", "cuda"),
    [
        (["numpy>=1.20", "numpy<2", "pandas[version='>=2']"], ["numpy>=1.20,<2", "pandas>=2"], "12"),
        (["nvidia/label/cuda-11.8.0::cuda-toolkit", "pytorch=2.1"], ["pytorch=2.1.*=cuda118*"], "11.8"),
        (["pytorch=2.5|2.6"], ["pytorch=2.5.*|2.6.*=cuda12*"], "12"),
        (["pytorch=2.5", "torchvision=0.20"], ["pytorch=2.5.*=cuda12*", "torchvision=0.20.*=cuda12*"], "12"),
        (["pytorch=1.12.1", "cudatoolkit=11.3", "torchaudio"], ["pytorch=1.12.1=cuda11*", "torchaudio"], "11.3"),
        (
            ["cuda-version=12.6=3", "pytorch=2.4.0=py3.10_cuda12.1_0", "pytorch-cuda=12.1=h_5"],
            ["cuda-version=12.6=3"],
            "12.1",
        ),
        (
            ["python=3.12.9=h9e_1_cpython", {"sel(win)": "pywin32"}, {"sel(linux)": "gcc"}],
            ["python=3.12.9=h9e_1_cpython", "gcc"],
            "12",
        ),
    ],
)
def test_conda_entries_as_people_write_and_export_them(dependencies, planned, cuda):
    environment = from_conda(*dependencies).environment
    assert ([entry for entry in planned if entry not in environment.conda_specs()], environment.cuda) == ([], cuda)


def test_what_an_environment_file_leaves_open_or_gets_wrong_is_said():
    assert "older than gpuflow's catalog" in from_conda("pytorch=1.12.1", "cudatoolkit=11.3").warnings[0]
    assert "is a CPU build" in from_conda("jax=0.5.2", "jaxlib=0.5.2=cpu_py312h860c521_1").warnings[0]
    with pytest.raises(PlanError, match=r"H100.*CUDA 11\.7"):
        from_conda("pytorch", "pytorch-cuda=11.7", request="H100")


def test_a_torch_wheel_does_not_use_condas_toolkit_version():
    environment = from_conda("cudatoolkit=11.3", pip=["torch==2.0.1"]).environment
    assert (environment.torch, environment.conda["cuda-version"]) == ("2.0.1+cu117", "11.3")


def test_variables_channels_and_included_files_merge_with_the_specs():
    Path("env").mkdir()
    Path("env/requirements.txt").write_text("torch==2.6.0")
    Path("env/a.yml").write_text("channels: [b]\ndependencies: [{pip: [-r requirements.txt]}]\nvariables: {A: 1}")
    spec = GpuSpec(conda="env/a.yml", env={"B": 2}, conda_channels="a")
    assert (spec.env, spec.conda_channels, spec.torch) == ({"A": "1", "B": "2"}, ("a", "b"), "2.6.0")
    with pytest.raises(SpecError, match="the variable A is set twice"):
        GpuSpec(conda="env/a.yml", env={"A": 2})


def test_the_files_own_index_chooses_the_build_for_amd_and_for_each_cpu():
    assert from_requirements(f"{INDEX}/rocm6.2", "torch", request="MI300X").environment.index_url.endswith("/rocm6.2")
    Path("pyproject.toml").write_text("""
        project.dependencies = ["torch>=2.4", "lib[a]; sys_platform == 'darwin'"]
        [tool.uv]
        index = [
            { name = "arm", url = "https://a.invalid/whl/cu128", explicit = true },
            { name = "x86", url = "https://a.invalid/whl/cu124", explicit = true },
        ]
        sources.lib = { path = "lib", editable = true }
        sources.torch = [
            { index = "arm", marker = "platform_machine == 'aarch64'" },
            { index = "x86", marker = "platform_machine == 'x86_64'" },
        ]""")
    x86, arm = (resolve(GpuSpec(gpu, requirements="pyproject.toml"), SITE).environment for gpu in ("T4", "GH200"))
    assert (x86.requirements()[0], x86.index_url) == ("torch>=2.4.0,<=2.6.0", "https://a.invalid/whl/cu124")
    assert (arm.requirements()[0], arm.index_url) == ("torch>=2.7.0,<=2.11.0,!=2.8.0", "https://a.invalid/whl/cu128")
    assert x86.requirements()[1] == './lib[a] ; (sys_platform == "darwin")'


def test_the_formats_keep_names_extras_and_variables(cli):
    Path("repo").mkdir()
    Path("repo/pyproject.toml").write_text('project.name = "real"')
    project = FORMATS["uv"](from_requirements("-e repo[dev]", "./foo-1.0.tar.gz", "fast -C a=b").environment)
    assert re.findall(r'(?m)^    "(.*)",', project) == ["real[dev]", "foo", "fast"]
    assert cli("plan", "--conda", "numpy", "--env", "A=8.0", "--format", "conda").stdout.endswith('  "A": "8.0"\n')


@pytest.mark.parametrize(
    "lines",
    [
        ["torch==2.6.0+cu124"],
        ["torch==2.6.0+cpu"],
        ["torch==2.6.0", "torch==2.5.1"],
        ["torch==2.3.1", "vllm==0.8.5"],
        ["torch==2.6.0+cu118", "cupy-cuda12x"],
    ],
)
def test_the_spec_is_not_blamed_for_a_files_lines(lines):
    try:
        said = " ".join(from_requirements(*lines).reasons)
    except GpuflowError as error:
        said = str(error)
        assert "requirements.txt" in said
    assert "the spec" not in said
