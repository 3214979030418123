"""Builds the CPU parts of each ExLlama's C++ extension from its installed wheel, once, in the user's cache folder."""

from __future__ import annotations

import hashlib
import importlib
import importlib.metadata
import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

import torch
from filelock import FileLock

from . import BUILD

CUDA_HEADERS = ("c10/cuda/CUDAGuard.h", "ATen/cuda/CUDAContext.h", "cuda_runtime.h", "cuda_fp16.h")


def load_extension(
    package: str, *, sources: list[str], functions: list[str], bindings: str = "", separate: tuple[str, ...] = ()
) -> ModuleType:
    """Import `<package>_ext`, made of some of the wheel's files. The package then skips its own CUDA build.

    `sources` become one unit, so that torch's headers are parsed once. Each of `separate` is a unit of its own.
    """
    name = f"{package}_ext"
    unit = "\n".join(
        [
            "#include <torch/extension.h>",
            *(f'#include "{source}"' for source in sources),
            "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {",
            *(f'm.def("{function}", &{function});' for function in functions),
            bindings,
            "}",
        ]
    )
    recipe = (unit, separate, importlib.metadata.version(package), torch.__version__, sys.version)
    folder = BUILD / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    BUILD.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / f"{name}.so").exists():
            _build(name, Path(importlib.util.find_spec(package).origin).parent / name, unit, separate, folder)
    sys.path.append(str(folder))
    return importlib.import_module(name)


def _build(name: str, wheel_sources: Path, unit: str, separate: tuple[str, ...], folder: Path) -> None:
    from torch.utils.cpp_extension import load

    shutil.rmtree(folder, ignore_errors=True)
    for header in CUDA_HEADERS:
        path = folder / "include" / header
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (folder / "bindings.cpp").write_text(unit)
    units = [folder / "bindings.cpp", *(wheel_sources / source for source in separate)]
    # ninja comes from a wheel, whose scripts are not on the path unless the environment was activated.
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    load(
        name,
        [str(path) for path in units],
        extra_cflags=["-O1", "-w", f"-iquote{wheel_sources}"],
        extra_include_paths=[str(folder / "include")],
        build_directory=str(folder),
        with_cuda=False,
    )
