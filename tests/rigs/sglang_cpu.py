"""Lets SGLang's wheel, which is built for CUDA, import on a CPU. No computation is stood in for.

`python -m rigs.sglang_cpu serve ...` is `sglang serve ...`. The processes that it spawns import this module too.
"""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

import torch


class MissingKernels(ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*_, **__):
            raise NotImplementedError(f"{self.__name__}.{name}")

        return missing


class KernelFinder(MetaPathFinder, Loader):
    def find_spec(self, name, *_):
        # SGLang has a substitute of its own for `scalar_type`.
        is_kernel = name.partition(".")[0] == "sgl_kernel" and name != "sgl_kernel.scalar_type"
        return ModuleSpec(name, self, is_package=True) if is_kernel else None

    def create_module(self, spec):
        return MissingKernels(spec.name)

    def exec_module(self, module):
        pass


sys.meta_path.append(KernelFinder())
# torchvision's extension does not load beside a torch without CUDA, and its Python part refers to these.
for operator in ("nms", "qnms"):
    torch.library.define(f"torchvision::{operator}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")

if __name__ == "__main__":
    from sglang.cli.main import main

    main()
