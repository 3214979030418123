"""Maps the two source folders to one package, and builds the kernel where a compiler exists."""

import sys
from pathlib import Path

import nanobind
from setuptools import Extension, find_packages, setup

FOLDERS = {"tabby_grammar": "grammar", "tabby_grammar.backends": "backends"}
KERNEL = Path("backends/native/kernel")
NANOBIND = Path(nanobind.__file__).parent

if sys.platform == "win32":
    FLAGS = ["/std:c++17", "/O2", "/DNDEBUG", "/utf-8", "/EHsc", "/bigobj"]
else:
    FLAGS = ["-std=c++17", "-O3", "-DNDEBUG", "-g0", "-fvisibility=hidden", "-fno-strict-aliasing"]

kernel = Extension(
    "tabby_grammar.backends.native._kernel",
    sources=[(KERNEL / "unity.cpp").as_posix()],
    depends=[path.as_posix() for path in KERNEL.iterdir()],
    include_dirs=[nanobind.include_dir(), nanobind.source_dir(), str(NANOBIND / "ext/robin_map/include")],
    extra_compile_args=FLAGS,
    language="c++",
    optional=True,
)

setup(
    package_dir=FOLDERS,
    packages=[*FOLDERS, *(f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder))],
    package_data={"": ["py.typed", "*.pyi"]},
    include_package_data=False,
    ext_modules=[kernel],
)
