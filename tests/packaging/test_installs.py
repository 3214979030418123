"""Each way of installing, into an empty environment outside the checkout."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

import support

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")]

MAIN_JOB = Path(__file__).with_name("main_job.py")


def run(*command, cwd, status=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


class Environment:
    def __init__(self, folder, requirement, compiler, installer="pip", **variables):
        """The environment has no pip of its own, like those that uv makes."""
        self.folder = folder
        venv.create(folder, symlinks=True)
        install = {
            "pip": ("pip", "--python", folder / "bin/python", "install", "--no-compile", "--no-cache-dir"),
            "uv": ("uv", "pip", "install", "--python", folder, "--no-cache"),
        }[installer]
        run(sys.executable, "-m", *install, requirement, cwd=folder, CC=compiler, CXX=compiler, **variables)

    def run(self, program, *arguments, status=0):
        return run(self.folder / "bin" / program, *arguments, cwd=self.folder, status=status)

    def borrow_hosts(self):
        """Make torch and transformers importable. A path alone does not activate the checkout's editable install."""
        (site_packages,) = self.folder.glob("lib/*/site-packages")
        (site_packages / "hosts.pth").write_text(str(support.package_file("torch", "").parent))


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    """The real compiler without its optimiser, which takes most of a build's time."""
    script = tmp_path_factory.mktemp("compiler") / "c++"
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(shutil.which("c++"))} "$@" -O0\n')
    script.chmod(0o755)
    return str(script)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new repository, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=support.ROOT).stdout
    for name in listing.split("\0"):
        if (support.ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(support.ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Snapshot", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def sdist(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    build = "import sys, setuptools.build_meta as backend; backend.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", build, folder, cwd=repository)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def wheel(sdist, compiler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist, cwd=folder, CXX=compiler)
    return next(folder.iterdir())


@pytest.fixture
def git_url(repository):
    return f"git+{repository.as_uri()}"


def check_generation(environment, model):
    environment.borrow_hosts()
    environment.run("python", "-c", "import sys, tabby_grammar as tg; assert tg.__file__.startswith(sys.prefix)")
    schema = {"properties": {"cat": {"type": "boolean"}}, "required": ["cat"], "type": "object"}
    options = ("--model", model, "--prompt", "Is a tabby a cat?", "--no-extra-keys", "--whitespace", "compact")
    reply = environment.run("tabby-grammar", "generate", "--schema", json.dumps(schema), *options).stdout
    assert json.loads(reply) in ({"cat": True}, {"cat": False})


def test_the_wheel_has_one_top_level_name_and_all_its_files(wheel, repository):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"tabby_grammar"}
    assert not [name for name in names if name.endswith((".h", ".cpp"))]
    assert ("-cp312-abi3-" in wheel.name) == (sys.version_info >= (3, 12))
    for folder, package in (("grammar", "tabby_grammar"), ("backends", "tabby_grammar/backends")):
        files = (path.relative_to(repository / folder) for path in (repository / folder).rglob("*") if path.is_file())
        assert {f"{package}/{path}" for path in files if "kernel" not in path.parts} - names == set()


@pytest.mark.parametrize(("installer", "source"), [("pip", "wheel"), ("pip", "git_url"), ("uv", "repository")])
def test_an_install_runs_the_main_job(installer, source, request, compiler, tmp_path, smollm_dir):
    compiler = "false" if source == "wheel" else compiler
    environment = Environment(tmp_path, request.getfixturevalue(source), compiler, installer)
    environment.run("python", MAIN_JOB, "native")
    missing = environment.run("tabby-grammar", "generate", "--regex", "a", "--prompt", "b", status=2)
    assert "tabby-grammar[transformers]" in missing.stderr
    check_generation(environment, smollm_dir)


def test_in_an_install_without_the_kernel_another_engine_takes_over(sdist, tmp_path, smollm_dir):
    environment = Environment(tmp_path, f"{sdist}[llguidance]", "false", TABBY_GRAMMAR_NO_KERNEL="1")
    environment.run("python", MAIN_JOB, "llguidance")
    refusal = environment.run("tabby-grammar", "check", "--regex", "a", "--engine", "native", status=2)
    assert "TABBY_GRAMMAR_NO_KERNEL" in refusal.stderr
    check_generation(environment, smollm_dir)
