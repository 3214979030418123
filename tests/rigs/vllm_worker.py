"""Lets vLLM's CUDA wheel generate on a CPU, by standing in for the kernels of its CPU build with torch.

Use it with VLLM_TARGET_DEVICE=cpu and `--worker-cls rigs.vllm_worker.Worker`. Everything else of vLLM is real.
"""

from __future__ import annotations

from itertools import pairwise

import torch
from vllm import _custom_ops
from vllm.v1.sample import rejection_sampler
from vllm.v1.worker.cpu_worker import CPUWorker


class Worker(CPUWorker):
    """Naming it has the worker's process import this module."""


def spans(ends):
    """Each request's row, and the range of its tokens in the flat batch."""
    return ((row, range(*bounds)) for row, bounds in enumerate(pairwise([0, *ends.tolist()])))


def map_slots(starts, positions, block_table, out, block_size):
    for row, span in spans(starts[1:]):
        at = positions[span.start : span.stop]
        out[span.start : span.stop] = block_table[row, at // block_size].long() * block_size + at % block_size


def store(key, value, key_cache, value_cache, slots, *_, **__):
    block_size = key_cache.shape[2]
    for new, cache in (key, key_cache), (value, value_cache):
        cache[slots // block_size, :, slots % block_size] = new[: len(slots)]


def attend(query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_):
    heads, block_size, width = key_cache.shape[1:]
    for row, span in spans(query_start_loc[1:]):
        length, new = int(seq_lens[row]), slice(span.start, span.stop)
        blocks = block_table[row, : -(-length // block_size)].long()
        keys, values = (
            cache[blocks].transpose(0, 1).reshape(1, heads, -1, width)[:, :, :length]
            for cache in (key_cache, value_cache)
        )
        seen = torch.ones(len(span), length, dtype=torch.bool).tril(length - len(span))
        attended = torch.nn.functional.scaled_dot_product_attention(
            query[new].transpose(0, 1)[None], keys, values, seen, scale=scale, enable_gqa=True
        )
        output[new] = attended[0].transpose(0, 1)


def keep_drafts(out, span, drafts, bonus, correction):
    """Write the drafts up to the first that has a correction, or all of them and the bonus token."""
    for place, index in enumerate(span):
        instead = correction(index)
        out[place] = drafts[index] if instead is None else instead
        if instead is not None:
            return
    out[len(span)] = bonus


def verify_greedily(out, ends, drafts, best, bonus, is_greedy, _):
    for row, span in spans(ends):
        if is_greedy is None or is_greedy[row]:
            keep_drafts(
                out[row], span, drafts, bonus.view(-1)[row], lambda i: None if drafts[i] == best[i] else best[i]
            )


def verify_by_chance(out, ends, drafts, _, chances, bonus, recovered, uniform, is_greedy, *__):
    def correction(index):
        return None if chances[index, drafts[index]] >= uniform[index] else recovered[index]

    for row, span in spans(ends):
        if is_greedy is None or not is_greedy[row]:
            keep_drafts(out[row], span, drafts, bonus.view(-1)[row], correction)


def sample_without_drafts(out, ends, drafts, _, chances, inverse_noise, *__):
    for row, span in spans(ends):
        for index in span:
            rest = chances[index].clone()
            rest[drafts[index]] = 0
            out[index] = (rest * inverse_noise[row]).argmax()


def repeat_for_tokens(values, ends, _, replace_from=0, replace_to=0):
    counts = ends.diff(prepend=ends.new_zeros(1))
    return torch.where(values == replace_from, replace_to, values).repeat_interleave(counts)


def sample(logits, seeds):
    generators = (torch.Generator().manual_seed(seed) for seed in seeds.tolist())
    noise = torch.stack([torch.empty(logits.shape[1]).exponential_(generator=each) for each in generators])
    return (logits - noise.log()).argmax(-1)


kernels = torch.ops._C
kernels.init_cpu_memory_env = lambda nodes: None
kernels.greedy_argmax = lambda logits: logits.argmax(-1)
kernels.fused_gumbel_argmax = sample
kernels.compute_slot_mapping_kernel_impl = map_slots
kernels.rejection_greedy_sample_kernel_impl = verify_greedily
kernels.rejection_random_sample_kernel_impl = verify_by_chance
kernels.sample_recovered_tokens_kernel_impl = sample_without_drafts
# The whole function, not its kernel: vLLM's CPU wrapper leaves float results uninitialised.
rejection_sampler.expand_batch_to_tokens = repeat_for_tokens
_custom_ops.cpu_attn_get_scheduler_metadata = lambda **_: None
_custom_ops.cpu_attn_reshape_and_cache = store
_custom_ops.cpu_attention_with_kv_cache = attend
