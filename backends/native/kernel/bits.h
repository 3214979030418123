// Loops over whole masks. On x86 each is compiled twice, and the AVX2 copy is chosen at run time.
#pragma once

#include "support.h"

namespace tg {

void or_bits(u32* out, const u32* bits, size_t words);
void or_common_bits(u32* out, const u32* bits, const u32* filter, size_t words);

// Sets the logits that the mask forbids, or does not cover, to -inf. Returns whether any is left above that.
bool mask_logits(float* logits, size_t count, const u32* mask, size_t words);

}  // namespace tg
