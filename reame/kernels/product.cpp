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

// A panel's sums, and a run of expanded codes, should stay in the L1 cache.
constexpr int64_t kPanelBundles = 32;
constexpr int64_t kExpandedBytes = 16 << 10;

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
        const int64_t panel_size =
            std::clamp<int64_t>(kPanelBytes / (kProductRows * blocks_ * sizeof(InputBlock<F>)), 8, kPanelBundles);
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

    Bundle* make_bundles() {
        Bundle* next = bundles_;
        for (int32_t expert = 0, first = 0; expert < weights_.experts; expert++) {
            while (const int left = expert_ends_[expert] - first) {
                *next = {expert, first, next_bundle_size(left, kProductRows)};
                first += next++->rows;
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

    void multiply_panel(const Bundle* first, const Bundle* last) const {
        const int64_t tiles = ceil_div(weights_.rows, kTileRows), rows = last[-1].first + last[-1].rows - first->first;
        const Range mine = team_.my_share(tiles);
        for (int64_t index = mine.begin; index < mine.end; index++) {
            TileRow<Floats> sums[kPanelBundles * kProductRows];
            for (int64_t row = 0; row < rows; row++) {
                UNROLLED_FOR (int v = 0; v < kTileVectors; v++) sums[row][v] = (Floats)in_order(Ints{});
            }
            multiply_tile(weights_.packed + (first->expert * tiles + index) * tile_bytes<F>(weights_.columns), first,
                          last, sums);
            const int64_t width = std::min<int64_t>(kTileRows, weights_.rows - index * kTileRows);
            for (int64_t row = 0; row < rows; row++) {
                float* out = product_.outputs + order_[first->first + row] * weights_.rows + index * kTileRows;
                if (width == kTileRows) {
                    UNROLLED_FOR (int v = 0; v < kTileVectors; v++) store(out + v * kLanes, sums[row][v]);
                } else {
                    std::memcpy(out, sums[row], width * sizeof(float));
                }
            }
        }
    }

    // Takes the tile in runs of blocks. The first bundle brings a run into the cache for the others, and all of them
    // share the fetching of what follows, so that the memory is never idle.
    void multiply_tile(const uint8_t* tile, const Bundle* first, const Bundle* last, TileRow<Floats>* sums) const {
        constexpr int64_t kRunBlocks = kExpandedBytes / (F::kColumns * kTileRows), kFetches = F::kColumns / 32;
        const int bundles = last - first, lines = ceil_div(kTileBlockBytes<F>, kCacheLine * kFetches * bundles);
        const bool expand = kExpandable && bundles >= (F::kLargest < 16 ? 4 : 2) && first[1].rows == kProductRows;
        TileRow<Ints> expanded[kExpandedBytes / sizeof(TileRow<Ints>)];
        for (int64_t block = 0; block < blocks_; block += kRunBlocks) {
            const int64_t blocks = std::min(kRunBlocks, blocks_ - block), bytes = blocks * kTileBlockBytes<F>;
            const uint8_t* run = tile + block * kTileBlockBytes<F>;
            if (expand) expand_codes<F>(run, blocks, expanded[0]);
            int64_t fetched = 0;
            for (const Bundle* bundle = first; bundle != last;
                 bundle++, fetched += blocks * kFetches * lines * kCacheLine) {
                const Lookahead ahead{
                    run + kLookaheadBytes + (bundles > 1 ? kRunBlocks * kTileBlockBytes<F> : 0) + fetched,
                    fetched < bytes ? lines : 0};
                const InputBlock<F>* inputs = inputs_ + bundle->first * blocks_ + block * bundle->rows;
                kernel_for(bundle->rows, expand)(run, expanded, inputs, blocks, ahead,
                                                 sums + (bundle->first - first->first));
            }
        }
    }

    static auto kernel_for(int rows, bool expanded) {
        auto kernel = multiply_blocks < F, kProductRows, kExpandable ? Codes::expanded : Codes::packed > ;
        if (!expanded || rows < kProductRows) {
            with_constant<kProductRows>(rows, [&](auto count) { kernel = multiply_blocks<F, count, Codes::packed>; });
        }
        return kernel;
    }

    static constexpr bool kExpandable = F::kLargest < 128;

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
