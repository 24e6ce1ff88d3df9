// The host's two ceilings, as loops that do nothing else. reame/ffi/peaks.py times them, one call a thread.
#include "vector.h"

namespace reame {

// Reads `size` bytes, a multiple of 256, and returns the sum of their words, so that no read can be left out.
extern "C" __attribute__((visibility("default"))) uint32_t reame_read_memory(const uint8_t* data, size_t size) {
    // One stream does not keep enough reads in flight to fill a core's share of the bus.
    constexpr int kStreams = 4;
    constexpr int kPrefetchBytes = 1024;
    const size_t length = size / kStreams;
    Words sums[kStreams] = {};
    for (size_t at = 0; at < length; at += kCacheLine) {
        UNROLLED_FOR (int stream = 0; stream < kStreams; stream++) {
            const uint8_t* line = data + stream * length + at;
            __builtin_prefetch(line + kPrefetchBytes);
            UNROLLED_FOR (int byte = 0; byte < kCacheLine; byte += kVectorBytes) {
                sums[stream] += load<Words>(line + byte);
            }
        }
    }
    uint32_t total = 0;
    for (const Words& sum : sums) {
        for (int lane = 0; lane < kLanes; lane++) total += sum[lane];
    }
    return total;
}

// Multiplies bytes in registers, and returns how many multiply-adds that was. `sink` keeps the work alive.
extern "C" __attribute__((visibility("default"))) int64_t reame_multiply_bytes(int64_t rounds, int32_t* sink) {
    // Independent sums hide the instruction's latency. They start apart, or the compiler would merge them.
    constexpr int kSums = kRegisters - 4;
    // GCC copies each sum once a round, which a long round makes negligible.
    constexpr int kDots = 64;
    const Ints codes = splat(*sink);
    const int32_t words[4] = {*sink + 1};
    const auto inputs = input_word(words, 0);
    Ints sums[kSums];
    UNROLLED_FOR (int i = 0; i < kSums; i++) sums[i] = splat(i);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED_FOR (int i = 0; i < kDots; i++) {
            Ints& sum = sums[i % kSums];
            if constexpr (kRowPairs) {
                sum = dot_pairs(sum, codes, codes);
            } else {
                sum = dot(sum, codes, inputs);
            }
        }
    }
    Ints mixed = {};
    UNROLLED_FOR (int i = 0; i < kSums; i++) mixed ^= sums[i];
    *sink = mixed[0];
    return rounds * kDots * kVectorBytes * (kRowPairs ? 2 : 1);
}

}  // namespace reame
