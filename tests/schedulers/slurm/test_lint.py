"""Lint rules for batch scripts. `tests/schedulers/slurm/test_real_commands.py` compares them with a real sbatch."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuflow import Site
from gpuflow.schedulers.slurm.lint import check_script
from tests.schedulers.kubernetes.test_lint_manifests import found
from tests.support.manual import ROOT
from tests.support.sbatch_headers import FAULTY, IGNORED, SOUND

IGNORED_REQUEST = "#!/bin/bash\nset -e\n#SBATCH --gres=gpu:1\n"
DROPPED, REFUSED = "gpu-request-dropped", "slurm-request-rejected"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("module load cuda\n#SBATCH --gres=gpu:1", [(3, DROPPED)]),
        ("  #SBATCH -G 1", [(2, DROPPED)]),
        ("#sbatch --gpus=1", [(2, DROPPED)]),
        ("#SBATCH --time=5 \\\n  --gres=gpu:1", [(3, DROPPED)]),
        ("#SBATCH --gres=gpu:1\n#SBATCH --gres=lscratch:10", [(2, DROPPED)]),
        ("#SBATCH --comment --gres=gpu:1", [(2, DROPPED)]),
        ("#SBATCH -t 5\n##SBATCH --gres=gpu:1", [(3, f"{DROPPED} w")]),
        ("#SBATCH --exclusive\nset -e\n#SBATCH --gres=gpu:1", [(4, f"{DROPPED} w")]),
        ("#SBATCH --gres=gpu:1\nset -e\n#SBATCH --gres=gpu:4", [(4, f"{DROPPED} w")]),
        ("#SBATCH --job-name=run#1 --gres=gpu:1", [(2, DROPPED)]),
        ("\u00a0\n#SBATCH --gres=gpu:1", [(3, DROPPED)]),
        ("set -e\n#SBATCH --gres=gpu:1 use one GPU", [(3, DROPPED)]),
        ("#SBTACH --gres=gpu:1", [(2, DROPPED)]),
        ("#SBATCH --gres=gpu1", [(2, "invalid-resource-name")]),
        ("#SBATCH --gres=\u201cgpu:1\u201d", [(2, "invalid-resource-name")]),
        ("#SBATCH --gres=a100:1", [(2, "invalid-resource-name w")]),
        ("#SBATCH --gpus_per_node=1", [(2, REFUSED)]),
        ("#SBATCH --gpus=1\ntorchrun --nproc_per_node=4 a.py", [(3, "ranks-exceed-gpus w")]),
        ("#SBATCH -N1 --gres=gpu:1 -n4\nsrun -l -n 4 python a.py", [(3, "ranks-exceed-gpus w")]),
        ("sbatch job.sh --gres=gpu:1", [(2, DROPPED)]),
        ("#SBATCH --gres=gpus:1", [(2, "invalid-resource-name")]),
        ("#SBATCH --gres=gpu:1:a100", [(2, "invalid-resource-name")]),
        ("#SBATCH --gres=gpu:$N", [(2, "invalid-resource-name")]),
        ("#SBATCH --gres=gpu:0.5", [(2, "fractional-gpu")]),
        ("#SBATCH --gres=gpu:0", [(2, "zero-gpu-request w")]),
        ("#SBATCH --gpu=1", [(2, REFUSED)]),
        ("#SBATCH \u2013gres=gpu:1", [(2, REFUSED)]),
        ("#SBATCH -N2\n#SBATCH --gpus=1", [(3, REFUSED)]),
        ("#SBATCH --gres=gpu:1\nexport CUDA_VISIBLE_DEVICES=0,1", [(3, "visible-devices-wrong w")]),
        ("#SBATCH --gres=gpu:2\ntorchrun \\\n --nproc-per-node 4 a.py", [(3, "ranks-exceed-gpus w")]),
        (
            "#SBATCH --gres=gpu:4 --ntasks-per-node=4\nsrun torchrun --nproc_per_node=4 a.py",
            [(3, "ranks-exceed-gpus w")],
        ),
        # Healthy scripts that resemble the faulty ones above.
        ("\n  # a comment\n#SBATCH--gres gpu:a100\nsrun python a.py", []),
        ("#SBATCH --gres=gpu:1 --gpu_cmode=shared", []),
        ("#SBATCH -t 5  # --gres=gpu:1", []),
        ('echo "\n#SBATCH --gres=gpu:1\n" >> job', []),
        ("#SBATCH --gres=gpu:1\npython a.py # was: torchrun --nproc_per_node=8", []),
        ('#SBATCH --gres=gpu:1 --ntasks-per-node=4\necho "with srun now"', []),
        ("#SBATCH --gres=gpu:1\n##SBATCH --gres=gpu:4", []),
        ("#SBATCH -t 5\n# Run it with:\n#   sbatch --gres=gpu:1 job.sh", []),
        ("#SBATCH --gres=gpu:{{ gpus }}\n#SBATCH --gpus-per-node=<count>", []),
        ("#SBATCH --gres=gpu:2\nCUDA_VISIBLE_DEVICES=1 python a.py &", []),
        ("#SBATCH --gres=gpu:1 --ntasks-per-node=8\nsrun -n1 python a.py", []),
        ("#SBATCH --gres=gpu:1 --container-image=app --site-option 3", []),
        ("sbatch <<EOF\n#!/bin/bash\n#SBATCH --gres=gpu:$N\nEOF", []),
        ("sbatch --gres=gpu:1 job.sh --gpus 1", []),
        ("set -e\n#SBATCH --gres=gpu:1  # gpuflow: ignore", []),
    ],
)
def test_each_finding_at_its_line(lines, expected, cli):
    text = f"#!/bin/bash\n{lines}\n"
    Path("job.sbatch").write_text(text, encoding="utf-8")
    assert found(cli, "job.sbatch") == found(cli, "-", input=text) == expected


@pytest.mark.parametrize(
    ("saved", "why"),
    [
        (lambda text: text.replace("\n", "\r\n").encode(), "Windows line endings"),
        (lambda text: text.encode("utf-8-sig"), "byte order mark"),
        (lambda text: text.encode("utf-16"), "UTF-16"),
        (lambda text: f"# mine\n{text}".encode(), "first line"),
    ],
)
def test_a_bad_encoding_line_ending_or_first_line_is_reported(saved, why, cli):
    Path("job.sh").write_bytes(saved("#!/bin/bash\n#SBATCH --gres=gpu:1\nnvidia-smi\n"))
    done = cli("lint", "job.sh")
    assert (done.exit_code, why in " ".join(done.stdout.split())) == (1, True)


def test_scripts_in_a_directory_are_found_under_any_usual_name(cli):
    for name in ("a.sbatch", "b.slurm", "c.sh", "d", "README.md", "e.py"):
        Path(name).write_text(IGNORED_REQUEST)
    Path("README").write_text(f"For example:\n{IGNORED_REQUEST}")
    Path("build.sh").write_text("#!/bin/sh\nexport CUDA_VISIBLE_DEVICES=0\n")
    assert re.findall(r"(?m)^(?:\./)?(\S+):3: error", cli("lint", ".").stdout) == ["a.sbatch", "b.slurm", "c.sh", "d"]
    assert found(cli, "build.sh") == []


def test_the_pre_commit_hook_matches_scripts():
    pattern = re.search(r"files: (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text())[1]
    assert all(re.search(pattern, name) for name in ("a.sbatch", "a.slurm", "jobs/a.sh"))


def test_a_gres_type_is_checked_against_the_site(cli):
    Path("gpuflow.toml").write_text('[sites.hpc.slurm]\ngres_types = {A100 = "a100"}')
    assert found(cli, "-", input="#!/bin/sh\n#SBATCH --gres=gpu:A100:1\n") == [(2, "selector-matches-no-node w")]


@given(
    st.lists(
        st.sampled_from(
            [*SOUND, *FAULTY, *IGNORED, "\n#SBATCH ", "\nsbatch a.sh ", "hetjob", "<<A", "\n", *" '\"\\=:,-"]
        )
    )
)
def test_any_text_gives_findings_on_real_lines(pieces):
    text = "#SBATCH " + "".join(pieces)
    assert all(1 <= location.line <= text.count("\n") + 1 for location in check_script(text.encode(), text, Site()))
