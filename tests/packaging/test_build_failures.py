"""A build that cannot compile the kernel. Each stops at its first include, so none takes long."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

import support

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")

NO_COMPILER = "There is no working C++17 compiler. Debian, Ubuntu: apt-get install g++."
NO_HEADERS = f"(Python.h) are missing. Debian, Ubuntu: apt-get install python{sysconfig.get_python_version()}-dev."
HIDE_PYTHON_HEADERS = """#!/bin/sh
for word; do
    shift
    case $word in -I*) [ -f "${word#-I}/Python.h" ] && continue ;; esac
    set -- "$@" "$word"
done
exec c++ "$@"
"""


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "clone"
    for name in ("grammar", "backends"):
        shutil.copytree(support.ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(support.ROOT / name, folder)
    return folder


def build(clone, compiler, **variables):
    """Call the build as pip and uv do."""
    command = [sys.executable, "-c", "import setuptools.build_meta as backend; backend.build_wheel('dist')"]
    variables = os.environ | {"CC": str(compiler), "CXX": str(compiler)} | variables
    return subprocess.run(command, cwd=clone, env=variables, capture_output=True, text=True)


def failure(clone, compiler):
    result = build(clone, compiler)
    assert result.returncode == 1 and not list(clone.glob("dist/*.whl"))
    message = result.stderr.partition("tabby-grammar cannot compile its C++ kernel.")[2]
    assert "TABBY_GRAMMAR_NO_KERNEL=1" in message, result.stderr
    return message


def test_a_missing_compiler_is_named(clone):
    message = failure(clone, clone / "no-compiler")
    assert NO_COMPILER in message and NO_HEADERS not in message


def test_missing_headers_are_named(clone):
    compiler = clone / "compiler"
    compiler.write_text(HIDE_PYTHON_HEADERS)
    compiler.chmod(0o755)
    message = failure(clone, compiler)
    assert NO_HEADERS in message and NO_COMPILER not in message


def test_an_error_in_the_source_is_not_blamed_on_the_tools(clone):
    (clone / "backends/native/kernel/unity.cpp").write_text("#error broken\n")
    message = failure(clone, "c++")
    assert "The compiler's own message is above" in message and NO_COMPILER not in message


def test_the_kernel_is_left_out_on_request_as_are_the_files_of_an_earlier_build(clone):
    earlier = clone / "build/lib/tabby_grammar/backends/native/_kernel.so"
    earlier.parent.mkdir(parents=True)
    earlier.touch()
    assert build(clone, clone / "no-compiler", TABBY_GRAMMAR_NO_KERNEL="1").returncode == 0
    (wheel,) = clone.glob("dist/*-py3-none-any.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "tabby_grammar/backends/native/engine.py" in names
    assert not [name for name in names if name.endswith(".so")]
