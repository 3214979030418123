#include "bits.h"

#include <limits>

namespace tg {
namespace {

#if defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)
template <class Loop>
__attribute__((target("avx2"), flatten)) auto with_avx2(Loop loop) {
  return loop();
}

template <class Loop>
auto vectorised(Loop loop) {
  static const bool has_avx2 = __builtin_cpu_supports("avx2");
  return has_avx2 ? with_avx2(loop) : loop();
}
#else
template <class Loop>
auto vectorised(Loop loop) {
  return loop();
}
#endif

constexpr float kForbidden = -std::numeric_limits<float>::infinity();

// A table, since SSE2 has no shift by a different count per lane.
constexpr std::array<u32, 32> kLaneBits = [] {
  std::array<u32, 32> bits{};
  for (u32 lane = 0; lane < 32; ++lane) bits[lane] = 1u << lane;
  return bits;
}();

}  // namespace

void or_bits(u32* out, const u32* bits, size_t words) {
  vectorised([=] {
    for (size_t i = 0; i < words; ++i) out[i] |= bits[i];
  });
}

void or_common_bits(u32* out, const u32* bits, const u32* filter, size_t words) {
  vectorised([=] {
    for (size_t i = 0; i < words; ++i) out[i] |= bits[i] & filter[i];
  });
}

bool mask_logits(float* logits, size_t count, const u32* mask, size_t words) {
  size_t whole = std::min(words, count / 32);
  vectorised([=] {
    for (size_t word = 0; word < whole; ++word) {
      u32 bits = mask[word];
      float* block = logits + word * 32;
      if (bits == ~0u) continue;
      for (size_t lane = 0; lane < 32; ++lane) {
        float logit = block[lane];
        block[lane] = bits & kLaneBits[lane] ? logit : kForbidden;
      }
    }
  });
  for (size_t i = whole * 32; i < count; ++i)
    if (i / 32 >= words || !(mask[i / 32] >> i % 32 & 1)) logits[i] = kForbidden;
  for (size_t word = 0; word < words && word * 32 < count; ++word)
    for (size_t i = word * 32; mask[word] && i < std::min(count, word * 32 + 32); ++i)
      if (logits[i] > kForbidden) return true;
  return false;
}

}  // namespace tg
