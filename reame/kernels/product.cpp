#include "product.h"

#include "tile_product.h"

namespace reame {
namespace {

// Inputs that are multiplied by every tile in turn should stay in the L2 cache.
constexpr int64_t kPanelBytes = 256 << 10;
// Far enough ahead to cover the memory's latency.
constexpr int64_t kLookaheadBytes = 4096;
// Up to this many rows, it is cheaper for each thread to quantise them all than to wait for the others.
constexpr int64_t kPrivateRows = 2;

// Rows of one expert that pass through the registers together.
struct Bundle {
    int32_t expert, first, rows;
};

template <class F>
class Multiplication {
  public:
    Multiplication(const Product& product, const Team& team, Arena& arena)
        : product_(product),
          weights_(product.weights),
          team_(team),
          rows_(product.tokens * product.slots),
          blocks_(weights_.columns / F::kColumns),
          order_(arena.take_own<int32_t>(rows_, team)),
          expert_ends_(arena.take_own<int32_t>(weights_.experts + 1, team)),
          bundles_(arena.take_own<Bundle>(rows_, team)),
          inputs_(rows_ <= kPrivateRows ? arena.take_own<InputBlock<F>>(rows_ * blocks_, team)
                                        : arena.take<InputBlock<F>>(rows_ * blocks_)) {}

    void run() {
        sort_rows_by_expert();
        const Bundle* const end = make_bundles();
        quantise(end);
        const int64_t panel_size = std::max<int64_t>(2, kPanelBytes / (kProductRows * blocks_ * sizeof(InputBlock<F>)));
        for (const Bundle* first = bundles_; first != end;) {
            const Bundle* last = first;
            while (last != end && last->expert == first->expert && last - first < panel_size) last++;
            multiply_panel(first, last);
            first = last;
        }
    }

  private:
    int32_t expert_of(int64_t row) const {
        if (!product_.experts) return 0;
        return product_.experts[row / product_.slots * product_.expert_token_stride + row % product_.slots];
    }

    // A counting sort. Each thread does its own, which costs less than sharing one.
    void sort_rows_by_expert() {
        std::fill_n(expert_ends_, weights_.experts + 1, 0);
        for (int64_t row = 0; row < rows_; row++) expert_ends_[expert_of(row) + 1]++;
        for (int64_t expert = 0; expert < weights_.experts; expert++) expert_ends_[expert + 1] += expert_ends_[expert];
        for (int64_t row = 0; row < rows_; row++) order_[expert_ends_[expert_of(row)]++] = row;
    }

    // Bundles of one expert are equally large: five rows go faster as three and two than as four and one.
    Bundle* make_bundles() {
        Bundle* next = bundles_;
        for (int32_t expert = 0, first = 0; expert < weights_.experts; first = expert_ends_[expert++]) {
            const int64_t rows = expert_ends_[expert] - first, count = ceil_div(rows, kProductRows);
            for (int64_t index = 0; index < count; index++) {
                const Range part = share(rows, index, count);
                *next++ = {expert, int32_t(first + part.begin), int32_t(part.end - part.begin)};
            }
        }
        return next;
    }

    void quantise(const Bundle* end) {
        // Threads divide the columns, as they divided the outputs of the product that came before.
        const Range mine = rows_ <= kPrivateRows ? Range{0, blocks_} : team_.my_share(blocks_);
        for (const Bundle* bundle = bundles_; bundle != end; bundle++) {
            for (int i = 0; i < bundle->rows; i++) {
                const int64_t row = order_[bundle->first + i];
                const float* input = product_.inputs + row / product_.slots * product_.input_token_stride +
                                     row % product_.slots * product_.input_slot_stride;
                quantise_row<F>(input + mine.begin * F::kColumns, (mine.end - mine.begin) * F::kColumns,
                                inputs_ + bundle->first * blocks_ + mine.begin * bundle->rows + i, bundle->rows);
            }
        }
        if (rows_ > kPrivateRows) team_.wait();
    }

    // The first bundle brings a tile into the cache for the others. All of them share the fetching of what comes
    // next, so that the memory is never idle.
    void multiply_panel(const Bundle* first, const Bundle* last) const {
        const int64_t tiles = ceil_div(weights_.rows, kTileRows), bytes = tile_bytes<F>(weights_.columns);
        const int64_t bundles = last - first, fetches = weights_.columns / 32;
        const int lines = ceil_div(bytes, kCacheLine * fetches * bundles);
        const int64_t distance = kLookaheadBytes + bytes - bytes / bundles;
        const Range mine = team_.my_share(tiles);
        for (int64_t index = mine.begin; index < mine.end; index++) {
            const uint8_t* tile = weights_.packed + (first->expert * tiles + index) * bytes;
            int64_t fetched = 0;
            for (const Bundle* bundle = first; bundle != last; bundle++, fetched += lines * fetches * kCacheLine) {
                const Lookahead ahead{tile + distance + fetched, fetched < bytes ? lines : 0};
                with_constant<kProductRows>(
                    bundle->rows, [&](auto rows) { multiply_bundle<rows>(*bundle, tile, index * kTileRows, ahead); });
            }
        }
    }

    template <int Rows>
    void multiply_bundle(const Bundle& bundle, const uint8_t* tile, int64_t first_output, Lookahead ahead) const {
        Floats sums[Rows][kTileVectors];
        UNROLLED_FOR (int i = 0; i < Rows * kTileVectors; i++) sums[i / kTileVectors][i % kTileVectors] = Floats{};
        multiply_tile<F, Rows>(tile, inputs_ + bundle.first * blocks_, blocks_, ahead, sums);
        for (int i = 0; i < Rows; i++) {
            float* out = product_.outputs + order_[bundle.first + i] * weights_.rows + first_output;
            if (first_output + kTileRows <= weights_.rows) {
                UNROLLED_FOR (int v = 0; v < kTileVectors; v++) store(out + v * kLanes, sums[i][v]);
            } else {
                std::memcpy(out, sums[i], (weights_.rows - first_output) * sizeof(float));
            }
        }
    }

    const Product& product_;
    const Weights& weights_;
    const Team& team_;
    const int64_t rows_, blocks_;
    int32_t* const order_;
    int32_t* const expert_ends_;
    Bundle* const bundles_;
    InputBlock<F>* const inputs_;
};

}  // namespace

size_t scratch_bytes(const Product& product, int threads) {
    Arena arena(nullptr);
    const Team team{0, threads, nullptr, nullptr, nullptr};
    with_format(product.weights.format, [&](auto f) { Multiplication<decltype(f)>{product, team, arena}; });
    return arena.measured();
}

void multiply(const Product& product, const Team& team) {
    Arena arena(team.scratch);
    with_format(product.weights.format, [&](auto f) { Multiplication<decltype(f)>{product, team, arena}.run(); });
}

}  // namespace reame
