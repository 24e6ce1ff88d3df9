#include "product.h"

#include "tile_product.h"

namespace reame {
namespace {

// Inputs that are multiplied by every tile in turn should stay in the L2 cache.
constexpr int64_t kPanelBytes = 256 << 10;
// A panel's sums, and a run of expanded codes, should stay in the L1 cache.
constexpr int64_t kPanelBundles = 32;
constexpr int64_t kExpandedBytes = 16 << 10;

// With this many rows for each thread, it pays for all threads to read all weights: activations then stay in one
// core's cache from layer to layer, and passing them between cores is slow.
constexpr int64_t kRowsToDivide = 40;

// Rows of one expert that pass through the registers together.
struct Bundle {
    int32_t expert, first, rows;
};

// Where rows go in pairs, an odd row costs as much as two, so only the last bundle has one.
constexpr int bundle_size(int left) {
    if (!kRowPairs) return next_bundle_size(left, kProductRows);
    return std::min(left, 2 * next_bundle_size(ceil_div(left, 2), kProductRows / 2));
}

// Bundles of one expert that meet each tile together.
struct Panel {
    const Bundle *first, *end;
};

// A tile of one projection's outputs.
struct Tile {
    const Projection* projection;
    int64_t index;
};

int64_t tiles_of(const Projection& projection) { return ceil_div(projection.weights.rows, kTileRows); }

// Tiles are numbered through all projections. In SwiGLU, a tile of the gate stands for the same tile of up too.
int64_t count_tiles(const Product& product) {
    int64_t tiles = 0;
    for (int i = 0; i < product.count; i++) tiles += tiles_of(product.projections[i]);
    return product.activation == Activation::swiglu ? tiles / 2 : tiles;
}

// x / (1 + 2 ** exponent)
REAME_INLINE Floats gated(Floats x, Floats exponent) { return x / (1.0f + exp2(min(exponent, splat(100.0f)))); }
REAME_INLINE Floats silu(Floats x) { return gated(x, x * -kLog2E); }
// By the tanh formula, as in ggml.
REAME_INLINE Floats gelu(Floats x) { return gated(x, x * fma(x * x, splat(-0.10294324f), splat(-2.3022082f))); }

// One vector of a tile's columns. A matrix's last tile may be narrower than the others.
REAME_INLINE Floats load_part(const float* row, int v, int64_t width) {
    if (width == kTileRows) return load<Floats>(row + v * kLanes);
    float padded[kTileRows] = {};
    std::copy_n(row, width, padded);
    return load<Floats>(padded + v * kLanes);
}

REAME_INLINE void store_part(float* row, int v, int64_t width, Floats values) {
    if (width == kTileRows) return store(row + v * kLanes, values);
    for (int lane = 0; lane < kLanes && v * kLanes + lane < width; lane++) row[v * kLanes + lane] = values[lane];
}

template <class F>
class Multiplication {
  public:
    Multiplication(const Product& product, const Team& team, Arena& arena)
        : product_(product),
          weights_(product.projections[0].weights),
          team_(team),
          rows_(product.tokens * product.slots),
          blocks_(weights_.columns / F::kColumns),
          by_rows_(!product.experts && rows_ >= kRowsToDivide * team.threads),
          groups_(by_rows_ ? team.threads : weights_.experts),
          panel_ends_(arena.take_own<int32_t>(groups_, team)),
          order_(arena.take_own<int32_t>(rows_, team)),
          expert_ends_(arena.take_own<int32_t>(weights_.experts + 1, team)),
          bundles_(arena.take_own<Bundle>(rows_, team)),
          panels_(arena.take_own<Panel>(rows_, team)),
          tiles_(count_tiles(product)),
          inputs_(arena.take<InputBlock<F>>(rows_ * blocks_)),
          queues_(arena.take<WorkQueue>(team.threads)) {}

    void run() {
        sort_rows_by_expert();
        const Bundle* const end = make_bundles();
        make_panels(end);
        const Range tiles = tiles_for(team_.thread);
        queues_[team_.thread].reset(panels_for(team_.thread).size() * tiles.size());
        const uint8_t* const first = address_of(locate(tiles.begin), bundles_->expert);
        for (int64_t at = 0; at < kLatencyBytes; at += kCacheLine) __builtin_prefetch(first + at, 0, 2);
        quantise(end);
        team_.wait();
        WorkQueue::drain(queues_, team_, [&](int owner, int64_t item) {
            const Range panels = panels_for(owner), tiles = tiles_for(owner);
            multiply_panel(panels_[panels.begin + item / tiles.size()], locate(tiles.begin + item % tiles.size()));
        });
    }

  private:
    // Threads divide the tiles, so that each weight is read once, or else the rows.
    Range tiles_for(int thread) const { return by_rows_ ? Range{0, tiles_} : share(tiles_, thread, team_.threads); }

    Range panels_for(int thread) const {
        return by_rows_ ? Range{thread ? panel_ends_[thread - 1] : 0, panel_ends_[thread]}
                        : Range{0, panel_ends_[groups_ - 1]};
    }

    // Rows come in groups, which share no bundle or panel: one for each thread if they divide the rows, else for each
    // expert.
    int64_t group_end(int64_t group) const { return by_rows_ ? share(rows_, group, groups_).end : expert_ends_[group]; }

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
        for (int32_t group = 0, first = 0; group < groups_; group++) {
            while (const int left = group_end(group) - first) {
                *next = {by_rows_ ? 0 : group, first, bundle_size(left)};
                first += next++->rows;
            }
        }
        return next;
    }

    void make_panels(const Bundle* end) {
        const int64_t most =
            std::clamp<int64_t>(kPanelBytes / (kProductRows * blocks_ * sizeof(InputBlock<F>)), 8, kPanelBundles);
        const Bundle* next = bundles_;
        for (int32_t group = 0, count = 0; group < groups_; panel_ends_[group++] = count) {
            const auto in_group = [&] { return next != end && next->first < group_end(group); };
            while (in_group()) {
                const Bundle* const first = next;
                while (in_group() && next - first < most) next++;
                panels_[count++] = {first, next};
            }
        }
    }

    Tile locate(int64_t index) const {
        const Projection* projection = product_.projections;
        while (index >= tiles_of(*projection)) index -= tiles_of(*projection++);
        return {projection, index};
    }

    const uint8_t* address_of(Tile tile, int64_t expert) const {
        const int64_t index = expert * tiles_of(*tile.projection) + tile.index;
        return tile.projection->weights.packed + index * tile_bytes<F>(weights_.columns);
    }

    // Each thread takes the inputs that it is likely to have written. A norm divides its work by rows. Inputs that
    // outnumber the outputs come from another product, which divides its work by columns.
    void quantise(const Bundle* end) {
        const bool by_rows = by_rows_ || (rows_ >= team_.threads && weights_.columns <= tiles_ * kTileRows);
        const Range rows = by_rows ? team_.my_share(rows_) : Range{0, rows_};
        const Range blocks = by_rows ? Range{0, blocks_} : team_.my_share(blocks_);
        for (const Bundle* bundle = bundles_; bundle != end; bundle++) {
            for (int i = 0; i < bundle->rows; i++) {
                if (bundle->first + i < rows.begin || bundle->first + i >= rows.end) continue;
                const int64_t row = order_[bundle->first + i];
                const float* input = product_.inputs + row / product_.slots * product_.input_token_stride +
                                     row % product_.slots * product_.input_slot_stride;
                quantise_row<F>(input + blocks.begin * F::kColumns, blocks.size() * F::kColumns,
                                inputs_ + bundle->first * blocks_ + blocks.begin * bundle->rows, i, bundle->rows);
            }
        }
    }

    void multiply_panel(Panel panel, Tile tile) const {
        const int rows = panel.end[-1].first + panel.end[-1].rows - panel.first->first;
        const int64_t stride = tile.projection->weights.rows, column = tile.index * kTileRows;
        const int64_t width = std::min<int64_t>(kTileRows, stride - column);
        const int32_t* const order = order_ + panel.first->first;
        const auto project = [&](TileRow<Floats>* sums) {
            const Projection& projection = *tile.projection;
            UNROLLED_FOR (int v = 0; v < kTileVectors; v++) {
                const Floats bias = projection.bias ? load_part(projection.bias + column, v, width) : Floats{};
                for (int row = 0; row < rows; row++) sums[row][v] = bias;
            }
            multiply_tile(address_of(tile, panel.first->expert), panel.first, panel.end, sums);
        };
        TileRow<Floats> gates[kPanelBundles * kProductRows], sums[kPanelBundles * kProductRows];
        if (product_.activation == Activation::swiglu) {
            project(gates);
            tile.projection++;
        }
        float* const outputs = tile.projection->outputs + column;
        const float* const residual = tile.projection->residual;
        for (int row = 0; row < rows; row++) {
            for (int64_t at = order[row] * stride, end = at + width; at < end; at += kCacheLine / sizeof(float)) {
                __builtin_prefetch(outputs + at, 1);
                if (residual) __builtin_prefetch(residual + column + at);
            }
        }
        project(sums);
        const Activation activation = product_.activation;
        for (int row = 0; row < rows; row++) {
            const int64_t at = order[row] * stride;
            UNROLLED_FOR (int v = 0; v < kTileVectors; v++) {
                Floats values = sums[row][v];
                if (residual) values += load_part(residual + column + at, v, width);
                if (activation == Activation::swiglu) values *= silu(gates[row][v]);
                if (activation == Activation::gelu) values = gelu(values);
                store_part(outputs + at, v, width, values);
            }
        }
    }

    // Takes the tile in runs of blocks. The first bundle brings a run into the cache for the others, and all of them
    // share the fetching of what follows, so that the memory is never idle.
    void multiply_tile(const uint8_t* tile, const Bundle* first, const Bundle* last, TileRow<Floats>* sums) const {
        constexpr int64_t kRunBlocks = kExpandedBytes / (F::kColumns * kTileRows), kFetches = F::kColumns / 32;
        const int bundles = last - first, lines = ceil_div(kTileBlockBytes<F>, kCacheLine * kFetches * bundles);
        const bool expand = kExpandable && bundles >= (F::kLargest < 16 ? 3 : 2);
        TileRow<Ints> expanded[kExpandedBytes / sizeof(TileRow<Ints>)];
        for (int64_t block = 0; block < blocks_; block += kRunBlocks) {
            const int64_t blocks = std::min(kRunBlocks, blocks_ - block), bytes = blocks * kTileBlockBytes<F>;
            const uint8_t* run = tile + block * kTileBlockBytes<F>;
            if (expand) expand_codes<F>(run, blocks, expanded[0]);
            int64_t fetched = 0;
            for (const Bundle* bundle = first; bundle != last;
                 bundle++, fetched += blocks * kFetches * lines * kCacheLine) {
                const Prefetcher ahead{
                    run + kPrefetchDistance + (bundles > 1 ? kRunBlocks * kTileBlockBytes<F> : 0) + fetched,
                    fetched < bytes ? lines : 0};
                const InputBlock<F>* inputs = inputs_ + bundle->first * blocks_ + block * bundle->rows;
                kernel_for(bundle->rows, expand)(run, expanded, inputs, blocks, ahead,
                                                 sums + (bundle->first - first->first));
            }
        }
    }

    static auto kernel_for(int rows, bool expanded) {
        auto kernel = multiply_blocks<F, 1, Codes::packed>;
        with_constant<kProductRows>(rows, [&](auto count) {
            // Small bundles seldom have company, so they are not worth a second version.
            constexpr Codes kExpanded = kExpandable && 2 * count > kProductRows ? Codes::expanded : Codes::packed;
            kernel = expanded ? multiply_blocks<F, count, kExpanded> : multiply_blocks<F, count, Codes::packed>;
        });
        return kernel;
    }

    static constexpr bool kExpandable = F::kLargest < 128;

    const Product& product_;
    const Weights& weights_;  // the first projection's; all have the same columns and experts
    const Team& team_;
    const int64_t rows_, blocks_;
    const bool by_rows_;
    const int64_t groups_;
    int32_t* const panel_ends_;  // by group
    int32_t* const order_;
    int32_t* const expert_ends_;
    Bundle* const bundles_;
    Panel* const panels_;
    const int64_t tiles_;
    InputBlock<F>* const inputs_;
    WorkQueue* const queues_;
};

}  // namespace

size_t scratch_bytes(const Product& product, int threads) {
    Arena arena(nullptr);
    const Team team{0, threads, nullptr, nullptr};
    with_format(product.projections[0].weights.format,
                [&](auto f) { Multiplication<decltype(f)>{product, team, arena}; });
    return arena.measured();
}

void compute(const Product& product, const Team& team) {
    Arena arena(team.scratch);
    with_format(product.projections[0].weights.format,
                [&](auto f) { Multiplication<decltype(f)>{product, team, arena}.run(); });
}

}  // namespace reame
