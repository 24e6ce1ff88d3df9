// The weight formats, and how each one is read from a packed tile.
//
// A tile is kTileRows rows of a matrix, one row in each vector lane. Packing transposes GGUF's blocks in
// 32-bit words, so it adds no byte. One block of a tile, with 8 lanes and 2 vectors:
//
//   | word 0 of rows 0-7 | word 0 of rows 8-15 | word 1 of rows 0-7 | ... | f16 scales of rows 0-15 |
//
// A word holds the codes of four neighbouring columns. So a "step" multiplies one vector of codes by the
// same four inputs in every lane, each lane sums its own output, and nothing is ever summed across lanes.
//
// With kRowPairs, steps go in twos: the first has the codes of both for rows 0 and 1 of a vector, and the second for
// rows 2 and 3. Only the codes move, so they are unpacked in the same way.
//
// A block's steps come in "passes": the shortest run after which its pattern of shifts repeats.
//
// A weight is  scale * multiplier * (code - kOffset) - min_scale * min,  where the scales belong to the
// block, and the K formats have a multiplier and perhaps a min for each group of steps.
#pragma once

#include "vector.h"
#include "weights.h"

namespace reame {

constexpr int kTileRows = kTileVectors * kLanes;

// One vector's rows in one block of a tile.
struct Strip {
    const uint8_t* block;
    int vector;

    static constexpr size_t word_at(int index, int vector) { return (index * kTileVectors + vector) * kVectorBytes; }
    static constexpr size_t halves_at(int words, int vector) { return word_at(words, 0) + vector * 2 * kLanes; }
    REAME_INLINE Ints word(int index) const { return load<Ints>(block + word_at(index, vector)); }
    REAME_INLINE Floats halves_after(int words) const { return load_halves(block + halves_at(words, vector)); }
};

// Blocks of 32 weights. In GGUF the f16 scale comes first, then the words.
template <int WordCount>
struct SmallBlock {
    static constexpr int kColumns = 32, kWords = WordCount, kBytes = 2 + 4 * kWords, kWordsAt = 2, kScaleAt = 0;
    static constexpr Range kCodeWords{kWords % 2, kWords};
    static constexpr int kGroupSteps = 8, kPassSteps = 8;
    static constexpr bool kHasMultipliers = false, kHasMins = false;
    static REAME_INLINE Floats scale(Strip strip) { return strip.halves_after(kWords); }
    static REAME_INLINE Ints repack(const Ints* words, int index) { return words[index]; }
};

//   words 0-7: one byte a weight, made unsigned where the CPU wants that
struct Q8_0 : SmallBlock<8> {
    static constexpr int kOffset = kSignedCodes ? 0 : 128, kLargest = 128;
    static REAME_INLINE Ints codes(Strip strip, int, int step) { return strip.word(step); }
    static REAME_INLINE Ints repack(const Ints* words, int index) {
        return words[index] ^ int32_t(kOffset * 0x01010101u);
    }
};

//   words 0-3: steps 0-3 in the low nibbles, steps 4-7 in the high ones
struct Q4_0 : SmallBlock<4> {
    static constexpr int kOffset = 8, kLargest = 8;
    static REAME_INLINE Ints codes(Strip strip, int, int step) {
        return bit_field(strip.word(step % 4), step / 4 * 4, 4);
    }
};

//   word 0:    fifth bits; bit s of each byte belongs to step s
//   words 1-4: nibbles, as in Q4_0
struct Q5_0 : SmallBlock<5> {
    static constexpr int kOffset = 16, kLargest = 16;

    static REAME_INLINE Ints codes(Strip strip, int, int step) {
        return bit_field(strip.word(1 + step % 4), step / 4 * 4, 4) | bit_field(strip.word(0), step, 1, 4);
    }

    // GGUF keeps the fifth bits in column order.
    static REAME_INLINE Ints repack(const Ints* words, int index) {
        if (index != 0) return words[index];
        Ints by_step{};
        UNROLLED_FOR (int column = 0; column < 32; column++) {
            by_step |= shift_left(words[0] >> column & 1, column % 4 * 8 + column / 4);
        }
        return by_step;
    }
};

// Blocks of 256 weights in eight groups, each with a 6-bit multiplier and a 6-bit min.
//
//   word 0: scale and min_scale, both f16
//   word 1: multipliers 0-3, and above each the top two bits of multipliers 4-7
//   word 2: the same for the mins
//   word 3: the low four bits of multipliers 4-7, and above each those of mins 4-7
template <int WordCount>
struct BlockWithMins {
    static constexpr int kColumns = 256, kWords = WordCount, kBytes = 4 * kWords, kWordsAt = 0, kScaleAt = -1;
    static constexpr Range kCodeWords{4, kWords};
    static constexpr int kGroupSteps = 8, kPassSteps = 16, kOffset = 0;
    static constexpr bool kHasMultipliers = true, kHasMins = true;

    static REAME_INLINE void scales(Strip strip, Floats& scale, Floats& min_scale) {
        split_halves(strip.word(0), scale, min_scale);
    }

    // A byte for each of four groups, from group 4 * quad on.
    static REAME_INLINE Ints multipliers(Strip strip, int quad) { return six_bits(strip, quad, 0); }
    static REAME_INLINE Ints mins(Strip strip, int quad) { return six_bits(strip, quad, 1); }
    static REAME_INLINE Ints repack(const Ints* words, int index) { return words[index]; }

  protected:
    // The last 32 words: each run of eight holds one group in its low nibbles and the next in its high ones.
    static REAME_INLINE Ints nibbles(Strip strip, int pass, int step) {
        return bit_field(strip.word(kWords - 32 + pass * 8 + step % 8), step / 8 * 4, 4);
    }

  private:
    static REAME_INLINE Ints six_bits(Strip strip, int quad, int which) {
        const Ints first = strip.word(1 + which);
        return quad == 0 ? bit_field(first, 0, 6) : bit_field(strip.word(3), 4 * which, 4) | bit_field(first, 6, 2, 4);
    }
};

//   words 4-35: nibbles
struct Q4_K : BlockWithMins<36> {
    static constexpr int kLargest = 15;
    static REAME_INLINE Ints codes(Strip strip, int pass, int step) { return nibbles(strip, pass, step); }
};

//   words 4-11:  fifth bits; bit g of each byte belongs to group g
//   words 12-43: nibbles
struct Q5_K : BlockWithMins<44> {
    static constexpr int kLargest = 31;
    static REAME_INLINE Ints codes(Strip strip, int pass, int step) {
        const Ints low = nibbles(strip, pass, step), bits = strip.word(4 + step % 8);
        // A test of each byte takes the place of two shifts.
        if (kByteShifts)
            return low | ((Ints)(((Shiftable)bits & uint8_t(1 << (2 * pass + step / 8))) != 0) & 0x10101010);
        return low | bit_field(bits >> 2 * pass, step / 8, 1, 4);
    }
};

// Blocks of 256 weights in sixteen groups. In GGUF the f16 scale comes last.
//
//   words 0-47:  three for each group; the low six bits hold its first three steps, and the top two bits its fourth
//   words 48-51: a signed byte a group, its multiplier
struct Q6_K {
    static constexpr int kColumns = 256, kWords = 52, kBytes = 210, kWordsAt = 0, kScaleAt = 208;
    static constexpr Range kCodeWords{0, 48};
    static constexpr int kGroupSteps = 4, kPassSteps = 8, kOffset = 32, kLargest = 32;
    static constexpr bool kHasMultipliers = true, kHasMins = false;

    static REAME_INLINE Ints codes(Strip strip, int pass, int step) {
        const auto word = [&](int index) { return strip.word(pass * 6 + step / 4 * 3 + index); };
        if (step % 4 < 3) return bit_field(word(step % 4), 0, 6);
        return bit_field(word(0), 6, 2) | bit_field(word(1), 6, 2, 2) | bit_field(word(2), 6, 2, 4);
    }

    static REAME_INLINE Floats scale(Strip strip) { return strip.halves_after(kWords); }
    static REAME_INLINE Ints multipliers(Strip strip, int quad) { return strip.word(48 + quad); }

    // GGUF keeps the nibbles in words 0-31 and the top two bits in words 32-47, which takes twice the work to unpack.
    static REAME_INLINE Ints repack(const Ints* words, int index) {
        if (index >= 48) return words[index];
        const auto code = [&](int step) {
            return bit_field(words[step / 32 * 16 + step % 16], step % 32 / 16 * 4, 4) |
                   bit_field(words[32 + step / 32 * 8 + step % 8], step % 32 / 8 * 2, 2, 4);
        };
        return code(index / 3 * 4 + index % 3) | bit_field(code(index / 3 * 4 + 3), index % 3 * 2, 2, 6);
    }
};

template <class F>
constexpr size_t kTileBlockBytes = size_t{F::kBytes} * kTileRows;

template <class F>
size_t tile_bytes(int64_t columns) {
    return columns / F::kColumns * kTileBlockBytes<F>;
}

// Calls body with a value of the format's type.
template <class Body>
auto with_format(Format format, Body body) {
    switch (format) {
        case Format::q4_0:
            return body(Q4_0{});
        case Format::q5_0:
            return body(Q5_0{});
        case Format::q8_0:
            return body(Q8_0{});
        case Format::q4_k:
            return body(Q4_K{});
        case Format::q5_k:
            return body(Q5_K{});
        case Format::q6_k:
            return body(Q6_K{});
    }
    __builtin_unreachable();
}

}  // namespace reame
