"""The real ExLlamaV2, ExLlamaV3 and llama.cpp on a CPU. Only forward passes and GPU kernels are stood in for."""
