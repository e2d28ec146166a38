"""Job files and site profiles as people type them: the clean file's result, or the cause."""

import pytest
from support import sets

PROFILE = 'scheduler = "slurm"\n'


@pytest.mark.parametrize(
    "modules", ['"gcc/12 openmpi"', '"gcc/12, openmpi"', '["module load gcc/12", "openmpi"]']
)
def test_modules_and_commands_may_be_one_string(convoy, job, tmp_path, modules):
    lines = f'modules = {modules}\nsubmit_command = "sbatch --parsable"'
    (tmp_path / "site.toml").write_text(PROFILE + lines)
    script = convoy("script", job, "--site", "site.toml").stdout
    assert "module load gcc/12 openmpi || exit" in script
    assert "Submit it with sbatch." in script


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('run_root = "scratch/$USER"', "for the variable, write ${USER}"),
        ('directives = ["\u2013mail-type=END"]', "start it with a plain hyphen"),
        ('directives = ["#PBS -l walltime=1:00:00"]', "no option for a #SBATCH line"),
        ('partition = "short"', "did you mean 'queue'"),
        ("[rates]\ndisk_gbps = 1\nmax_nodes = 2", "move it above [rates]"),
        ("```", "remove the ``` lines"),
    ],
)
def test_a_mistake_in_a_profile_is_named(convoy, job, tmp_path, lines, message):
    (tmp_path / "site.toml").write_text(PROFILE + lines, encoding="utf-8")
    assert message in convoy.refusal("script", job, "--site", "site.toml")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("optimizer.steps=5", "it belongs under [train]"),
        ("train.lr=0.1", "it belongs under [optimizer]"),
        ("resources.device=GPU", "did you mean 'cuda'"),
        ("data.mean=[123.7, 116.3, 103.5]", "divide mean and std by 255"),
        ("data.std=255", "divide mean and std by 255"),
    ],
)
def test_a_mistake_in_a_job_is_named(convoy, job, setting, message):
    assert message in convoy.refusal("plan", job, *sets(setting))
