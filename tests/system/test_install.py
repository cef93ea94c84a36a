"""The package, installed away from the checkout. Its dependencies are borrowed from this environment."""

import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from commands import plain_environment

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(tmp_path, way):
    def call(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=plain_environment(RAY_ADDRESS="local"), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    if way == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        call(sys.executable, "-m", "pip", "wheel", *offline, ROOT)
        (source,) = tmp_path.glob("*.whl")
    home = tmp_path / "env"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    call(home / "bin/python", "-m", "pip", "install", *offline, "--ignore-installed", source)
    assert str(home) in call(home / "bin/python", "-c", "import ensemble_automator as ea; print(ea.__file__)")
    if way == "git":  # the same files, so one run serves for both
        assert "Rows" in call(home / "bin/automator", "run", "demo", "--dry-run")
        return
    assert "Results on 114 test rows" in call(home / "bin/automator", "run", "demo", "--trials", "1", "--out", "run")
    assert "<svg" in (tmp_path / "run/report.html").read_text("utf-8")
