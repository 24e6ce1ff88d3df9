#include "ggml_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>
#include <vector>

#include "ggml-backend-impl.h"
#include "ggml-cpu.h"

namespace reame {
namespace {

constexpr size_t kHugePage = 2 << 20;
// Threads pack this much at a time: enough to be worth a thread, and little beside the model.
constexpr size_t kPieceBytes = 512 << 10;

// The pages stay in the file cache, but no longer count as this process's memory.
void drop_pages(const uint8_t* begin, const uint8_t* end) {
    const uintptr_t page = sysconf(_SC_PAGESIZE), first = uintptr_t(begin) / page * page;
    madvise((void*)first, uintptr_t(end) - first, MADV_DONTNEED);
}

// Counts a tensor as packed, and drops the pages of its source.
void finish_tensor(const uint8_t* source, size_t size) {
    loading().packed_bytes += size;
    if (!loading().from_mapping) return;
    // A page fault maps the page's neighbours too, and so brings back some that were dropped.
    loading().sources.emplace_back(source, source + size);
    for (const auto& [begin, end] : loading().sources) {
        if (begin < source + size + kHugePage && source < end + kHugePage) drop_pages(begin, end);
    }
}

void pack_tensor(ggml_backend_buffer_t, ggml_tensor* tensor, const void* data, size_t offset, size_t size) {
    GGML_ASSERT(offset == 0 && size == ggml_nbytes(tensor));
    const Weights weights = as_weights(tensor).value();
    const auto* source = static_cast<const uint8_t*>(data);
    const int64_t pieces = std::min<int64_t>(ceil_div(size, kPieceBytes), tile_count(weights));
    const int64_t threads = std::clamp<int64_t>(loading().threads, 1, pieces);
    const bool from_mapping = loading().from_mapping;
    // Each thread has its own run, so that two seldom wait for the same new huge page.
    const auto pack_run = [&](int64_t run) {
        const Range mine = share(pieces, run, threads);
        for (int64_t piece = mine.begin; piece < mine.end; piece++) {
            const Range used = pack_tiles(weights, source, share(tile_count(weights), piece, pieces));
            if (from_mapping) drop_pages(source + used.begin, source + used.end);
        }
    };
    std::vector<std::thread> helpers;
    for (int64_t run = 1; run < threads; run++) helpers.emplace_back(pack_run, run);
    pack_run(0);
    for (std::thread& helper : helpers) helper.join();
    finish_tensor(source, size);
}

// Fresh pages, which take no memory until they are written. They replace any that are `at` that address.
void* map_zeros(void* at, size_t size) {
    return mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
}

// The mapping is a huge page longer than the buffer, which starts at the first boundary.
void* base_of(ggml_backend_buffer_t buffer) { return (void*)GGML_PAD(uintptr_t(buffer->context), kHugePage); }

ggml_backend_buffer_t allocate_new(ggml_backend_buffer_type_t type, size_t size) {
    void* memory = map_zeros(nullptr, size + kHugePage);
    if (memory == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
    // Every step reads all the weights, and with small pages much of that time goes to TLB misses.
    madvise(memory, size + kHugePage, MADV_HUGEPAGE);
#endif
    ggml_backend_buffer_i methods{};
    methods.free_buffer = [](ggml_backend_buffer_t buffer) { munmap(buffer->context, buffer->size + kHugePage); };
    methods.get_base = base_of;
    methods.set_tensor = pack_tensor;
    return ggml_backend_buffer_init(type, methods, memory, size);
}

ggml_backend_buffer_t use_stored(ggml_backend_buffer_type_t type, PackedMemory stored) {
    ggml_backend_buffer_i methods{};
    methods.get_base = [](ggml_backend_buffer_t buffer) { return buffer->context; };
    methods.set_tensor = [](ggml_backend_buffer_t, ggml_tensor*, const void* data, size_t, size_t size) {
        finish_tensor(static_cast<const uint8_t*>(data), size);
    };
    return ggml_backend_buffer_init(type, methods, stored.data, stored.size);
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t wanted) {
    Loading& load = loading();
    const size_t size = GGML_PAD(wanted, kHugePage);
    const bool is_stored = load.buffers.empty() && load.stored.size == size;
    ggml_backend_buffer_t buffer = is_stored ? use_stored(type, load.stored) : allocate_new(type, size);
    if (buffer) load.buffers.push_back({ggml_backend_buffer_get_base(buffer), size});
    return buffer;
}

}  // namespace

ggml_backend_buffer_t allocate_lazily(ggml_backend_buffer_type_t type, size_t size) {
    void* memory = map_zeros(nullptr, size);
    if (memory == MAP_FAILED) return nullptr;
    ggml_backend_buffer_t buffer = ggml_backend_cpu_buffer_from_ptr(memory, size);
    buffer->buft = type;
    buffer->iface.free_buffer = [](ggml_backend_buffer_t self) { munmap(self->context, self->size); };
    buffer->iface.clear = [](ggml_backend_buffer_t self, uint8_t value) {
        if (value != 0 || map_zeros(self->context, self->size) == MAP_FAILED) {
            std::memset(self->context, value, self->size);
        }
    };
    return buffer;
}

Loading& loading() {
    static thread_local Loading current;
    return current;
}

ggml_backend_buffer_type_t packed_buffer_type() {
    static ggml_backend_buffer_type type = [] {
        ggml_backend_buffer_type made{};
        made.iface.get_name = [](ggml_backend_buffer_type_t) { return "Reame"; };
        made.iface.alloc_buffer = allocate;
        made.iface.get_alignment = [](ggml_backend_buffer_type_t) { return size_t{64}; };
        made.iface.get_alloc_size = [](ggml_backend_buffer_type_t, const ggml_tensor* tensor) {
            return packed_bytes(as_weights(tensor).value());
        };
        made.device = ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
        return made;
    }();
    return &type;
}

bool is_packed(const ggml_tensor* tensor) { return tensor->buffer && tensor->buffer->buft == packed_buffer_type(); }

std::optional<Format> format_of(ggml_type type) {
    switch (type) {
        case GGML_TYPE_Q4_0:
            return Format::q4_0;
        case GGML_TYPE_Q5_0:
            return Format::q5_0;
        case GGML_TYPE_Q8_0:
            return Format::q8_0;
        case GGML_TYPE_Q4_K:
            return Format::q4_k;
        case GGML_TYPE_Q5_K:
            return Format::q5_k;
        case GGML_TYPE_Q6_K:
            return Format::q6_k;
        default:
            return std::nullopt;
    }
}

std::optional<Weights> as_weights(const ggml_tensor* tensor) {
    const std::optional<Format> format = format_of(tensor->type);
    if (!format || tensor->ne[3] != 1 || tensor->view_src) return std::nullopt;
    return Weights{*format, tensor->ne[0], tensor->ne[1], tensor->ne[2], static_cast<uint8_t*>(tensor->data)};
}

}  // namespace reame
