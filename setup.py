"""Maps the two source folders to one package, and builds the kernel."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

import nanobind
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CCompilerError, ExecError, PlatformError

FOLDERS = {"tabby_grammar": "grammar", "tabby_grammar.backends": "backends"}
KERNEL = Path("backends/native/kernel")
NANOBIND = Path(nanobind.__file__).parent
WITHOUT_KERNEL = os.environ.get("TABBY_GRAMMAR_NO_KERNEL") == "1"
# nanobind keeps to the stable ABI from Python 3.12 on. Free-threaded builds have none.
STABLE_ABI = sys.version_info >= (3, 12) and not sysconfig.get_config_var("Py_GIL_DISABLED")
PYTHON = f"python{sysconfig.get_python_version()}"

if sys.platform == "win32":
    FLAGS = ["/std:c++17", "/O2", "/DNDEBUG", "/utf-8", "/EHsc", "/bigobj"]
    GET_COMPILER = 'Install the Visual Studio Build Tools (MSVC), with the workload "Desktop development with C++".'
else:
    FLAGS = ["-std=c++17", "-O3", "-DNDEBUG", "-g0", "-fvisibility=hidden", "-fno-strict-aliasing"]
    GET_COMPILER = "Debian, Ubuntu: apt-get install g++. Fedora: dnf install gcc-c++. macOS: xcode-select --install."

NO_COMPILER = f"There is no working C++17 compiler. {GET_COMPILER}"
NO_HEADERS = (
    "Python's headers (Python.h) are missing. "
    f"Debian, Ubuntu: apt-get install {PYTHON}-dev. Fedora: dnf install {PYTHON}-devel."
)
OTHER_WAYS = (
    "Or install a built wheel, which needs no compiler: see docs/install.md.",
    "To install without the native engine, set TABBY_GRAMMAR_NO_KERNEL=1 and add an extra such as [llguidance].",
)


class BuildFresh(build_py):
    """Files left in build/ by an earlier install would go into the wheel, where an old kernel can hide the new one."""

    def run(self) -> None:
        shutil.rmtree(Path(self.build_lib, "tabby_grammar"), ignore_errors=True)
        super().run()


class BuildKernel(build_ext):
    """Ends a failed build with its cause and the remedy."""

    def build_extension(self, ext: Extension) -> None:
        try:
            super().build_extension(ext)
        except (CCompilerError, ExecError, PlatformError) as error:
            causes = self.missing_tools() or [f"The compiler's own message is above: {error}"]
            sys.exit("\n  ".join(["\ntabby-grammar cannot compile its C++ kernel.", *causes, *OTHER_WAYS]))

    def missing_tools(self) -> list[str]:
        if self.compiles("#include <optional>\nstd::optional<int> probe;\n"):
            return [] if self.compiles("#include <Python.h>\n") else [NO_HEADERS]
        has_headers = any(Path(folder, "Python.h").exists() for folder in self.include_dirs)
        return [NO_COMPILER] if has_headers else [NO_COMPILER, NO_HEADERS]

    def compiles(self, code: str) -> bool:
        with TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text(code, encoding="utf-8")
            try:
                self.compiler.compile([str(source)], output_dir=folder, extra_postargs=FLAGS)
            except (CCompilerError, ExecError, PlatformError):
                return False
        return True


kernel = Extension(
    "tabby_grammar.backends.native._kernel",
    sources=[(KERNEL / "unity.cpp").as_posix()],
    depends=[path.as_posix() for path in KERNEL.iterdir()],
    include_dirs=[nanobind.include_dir(), nanobind.source_dir(), str(NANOBIND / "ext/robin_map/include")],
    define_macros=[("Py_LIMITED_API", "0x030C0000")] if STABLE_ABI else [],
    extra_compile_args=FLAGS,
    language="c++",
    py_limited_api=STABLE_ABI,
)

setup(
    package_dir=FOLDERS,
    packages=[*FOLDERS, *(f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder))],
    package_data={"": ["py.typed", "*.pyi"]},
    include_package_data=False,
    ext_modules=[] if WITHOUT_KERNEL else [kernel],
    cmdclass={"build_py": BuildFresh, "build_ext": BuildKernel},
    options={"bdist_wheel": {"py_limited_api": "cp312"}} if STABLE_ABI else {},
)
