/* The filters on the tensor cores: mark every pair whose upper bound reaches its
 * row's threshold, or write all bounds to the bound matrix. exact/filter.h has the bound. The fine
 * filter has two planes a row and takes three of their products.
 *
 * A block takes a strip of 256 rows of A through a run of tiles of B without draining its pipeline.
 * A quick test marks the groups of products that may hold a survivor. Those are rare, but following
 * one up here would keep the tensor cores waiting on memory. So a warp only writes them out, for
 * marked.cu. */
#include "cuda/gemm/loop.cuh"
#include "cuda/search/kernels/candidates.cuh"
#include "cuda/search/kernels/quick_test.cuh"

static_assert((uint64_t)RF_STRIP * RF_MOST_PANEL_ROWS - 1 <= UINT32_MAX); /* a group's place */

struct filter_room {
    rf_row_terms a[RF_STRIP];
    rf_quick_terms quick[RF_STRIP];
};
static_assert(sizeof(filter_room) == RF_FILTER_TERMS_BYTES);

RF_INLINE filter_room &room() {
    return *rf_dynamic_shared<filter_room>();
}

RF_INLINE char *loop_memory() {
    return rf_dynamic_shared<char>() + sizeof(filter_room);
}

RF_INLINE int64_t strip_start(const rf_search_params &params) {
    return (rf_round_start(&params) / RF_STRIP + blockIdx.x) * RF_STRIP;
}

/* The same, counted within the round. */
RF_INLINE int64_t strip_row(const rf_search_params &params) {
    return strip_start(params) - rf_round_start(&params);
}

/* Rows of the strip from this one on are beyond the round. */
RF_INLINE int strip_end(const rf_search_params &params) {
    return (int)rf_min(params.sink.job.row_count - strip_row(params), RF_STRIP);
}

/* The terms of a lane's rows of B, which are 8 apart. */
struct b_terms {
    int first;
    rf_row_terms of[RF_LANE_B_ROWS];

    __device__ b_terms(const rf_cuda_panel &b, int tile)
        : first(tile * RF_TILE + rf_warp_b_row() + rf_lane_index() / 4) {
#pragma unroll
        for (int r = 0; r < RF_LANE_B_ROWS; r++)
            of[r] = rf_terms_of(b)[first + 8 * r];
    }
};

/* ---- The epilogue that marks ---- */

RF_INLINE bool is_full(const rf_filter_arguments &args) {
    const volatile rf_list_counts *counts = args.params.sink.counts;
    return counts->chunks > args.marked.chunks;
}

/* Fills chunks of marked groups. The whole warp uses it. */
template <typename Sum> class group_writer {
    struct alignas(16) fragment {
        Sum x[4];
    };

    const rf_filter_arguments &args;
    uint32_t next = 0, end = 0; /* of the groups in its chunk */

    __device__ void open_chunk() {
        const rf_marked_groups &marked = args.marked;
        close();
        const uint32_t chunk = rf_shuffle(
            rf_lane_index() ? 0 : (uint32_t)atomicAdd(&args.params.sink.counts->chunks, 1ULL), 0);
        failed = chunk >= marked.chunks;
        next = chunk << marked.chunk_bits;
        end = failed ? 0 : next + (1U << marked.chunk_bits);
    }

  public:
    bool failed = false; /* there is no room, so nothing more need be tested */

    __device__ explicit group_writer(const rf_filter_arguments &arguments) : args(arguments) {}

    __device__ void close() const {
        const int bits = args.marked.chunk_bits;
        if (end && rf_lane_index() == 0)
            args.marked.headers[(end >> bits) - 1] = {
                next + (1U << bits) - end, (uint32_t)(strip_start(args.params) / RF_STRIP)};
    }

    /* Takes the marked groups, one from each of those `lanes` at a time. */
    __device__ __forceinline__ void take(const rf_warp_sums<Sum> &sums, uint32_t marks,
                                         unsigned lanes, int first_b) {
#pragma unroll 1
        do {
            if (__builtin_expect(next + __popc(lanes) > end, false)) {
                open_chunk();
                if (failed)
                    return;
            }
            const uint32_t n = next + __popc(lanes & ((1U << rf_lane_index()) - 1));
            const uint32_t mark = marks & -marks, bit = 31 - __clz((int)mark);
            fragment *const out = static_cast<fragment *>(args.marked.sums) + 2 * (size_t)n;
#pragma unroll
            for (int f = 0; f < RF_B_FRAGMENTS * RF_A_FRAGMENTS; f++)
                if (const Sum *x = sums[f / RF_A_FRAGMENTS][f % RF_A_FRAGMENTS]; mark >> f / 2 & 1)
                    out[f % 2] = {x[0], x[1], x[2], x[3]};
            if (mark)
                args.marked.places[n] =
                    (first_b + bit / RF_GROUPS_ACROSS * RF_MMA_ROWS) * RF_STRIP +
                    rf_a_row_of((int)(bit % RF_GROUPS_ACROSS) * 4);
            next += __popc(lanes);
            marks &= marks - 1;
            lanes = __ballot_sync(RF_ALL_LANES, marks);
        } while (lanes);
    }
};

/* Where keys leave out the nearest rows, as labels of clusters do, nearly every lane has marks. The
 * test is then worth repeating with the keys. Rows beyond the panel pass nothing, whatever key they
 * get. */
template <typename Sum>
RF_INLINE uint32_t thin_marks(const rf_search_params &params, const rf_quick_test &test,
                              const rf_warp_sums<Sum> &sums, uint32_t marks, int first_b) {
    constexpr int MOST_MARKED_LANES = 16;
    const rf_filters &filters = params.sink.job.filters;
    const rf_key_pair keys = filters.within.a ? filters.within : filters.across;
    if (__builtin_expect(__popc(__ballot_sync(RF_ALL_LANES, marks)) <= MOST_MARKED_LANES, true))
        return marks;
    int64_t of_b[RF_LANE_B_ROWS];
#pragma unroll
    for (int r = 0; r < RF_LANE_B_ROWS; r++)
        of_b[r] = keys.b[params.b.first + rf_min(first_b + 8 * r, params.b.x.rows - 1)];
    return test.mark_by_keys(sums, room().quick, keys.a + (params.a.first + strip_start(params)),
                             of_b, filters.within.a != nullptr);
}

/* ---- The epilogue that writes bounds ---- */

/* `tile` counts within the launch. */
template <typename Sum>
RF_INLINE void write_bounds(const rf_search_params &params, const rf_warp_sums<Sum> &sums,
                            const b_terms &b, int64_t tile) {
    const int begin = (int)rf_max(-strip_row(params), 0), end = strip_end(params);
    const int64_t pitch = params.places * RF_TILE;
    float *first =
        params.sink.bounds + strip_row(params) * pitch + tile * RF_TILE + b.first % RF_TILE;
#pragma unroll
    for (int n = 0; n < 2 * RF_A_FRAGMENTS; n++) {
        const int row = rf_a_row_of(n);
        if (n % 16 == 0 && rf_warp_a_row() + n * 4 >= end)
            break;
        const rf_row_terms a = room().a[row];
#pragma unroll
        for (int r = 0; r < RF_LANE_B_ROWS; r++)
            if (row >= begin && row < end)
                first[row * pitch + 8 * r] =
                    rf_filter_upper_of(a, b.of[r], (float)sums[r / 2][n / 2][r % 2 * 2 + n % 2]);
    }
}

/* The same for a matrix of maxima. A run is a fragment's rows of B, two in each of 8 lanes. Those
 * lanes take 8 rows of A at a time, and halve their number at each exchange. */
template <typename Sum>
RF_INLINE void write_maxima(const rf_search_params &params, const rf_warp_sums<Sum> &sums,
                            const b_terms &b, int64_t tile) {
    constexpr int SHARING = 8;
    static_assert(RF_RUN_ROWS == RF_MMA_ROWS);
    const int begin = (int)rf_max(-strip_row(params), 0), end = strip_end(params);
    const int64_t pitch = rf_maxima_pitch(params.places);
    const int place = rf_lane_index() / 4;
    float *first = params.sink.bounds + strip_row(params) * pitch + rf_maxima_pitch(tile) +
                   rf_warp_b_row() / RF_RUN_ROWS;
#pragma unroll
    for (int m = 0; m < RF_B_FRAGMENTS; m++)
#pragma unroll
        for (int done = 0; done < 2 * RF_A_FRAGMENTS; done += SHARING) {
            float most[SHARING];
#pragma unroll
            for (int n = done; n < done + SHARING; n++) {
                const rf_row_terms a = room().a[rf_a_row_of(n)];
                const Sum *x = sums[m][n / 2] + n % 2;
                most[n - done] = fmaxf(rf_filter_upper_of(a, b.of[2 * m], (float)x[0]),
                                       rf_filter_upper_of(a, b.of[2 * m + 1], (float)x[2]));
            }
#pragma unroll
            for (int half = SHARING / 2; half > 0; half /= 2)
#pragma unroll
                for (int n = 0; n < half; n++) {
                    const float low = most[n], high = most[n + half];
                    most[n] = fmaxf(place & half ? high : low,
                                    rf_shuffle_xor(place & half ? low : high, 4 * half));
                }
            if (const int row = rf_a_row_of(done + place); row >= begin && row < end)
                first[row * pitch + m] = most[0];
        }
}

/* ---- The run of tiles ---- */

/* The block's tiles from place `first` of the launch on. It can go one beyond the last. */
struct all_tiles {
    int tile, count;

    __device__ all_tiles(const rf_filter_arguments &args, int64_t first, int64_t end)
        : tile((int)rf_visited_tile(&args.params, first)), count((int)(end - first)) {}

    /* Follows rf_visited_tile without dividing. */
    __device__ void advance(const rf_search_params &params) {
        const int stride = (int)params.stride, tiles = (int)params.tiles;
        tile += tile + stride < tiles ? stride : stride - tiles;
    }
};

/* The same for those that a pruned launch needs. */
struct needed_tiles {
    const uint32_t *list;
    int tile, count;

    __device__ needed_tiles(const rf_filter_arguments &args, int64_t, int64_t)
        : list(rf_needed_tiles(&args, blockIdx.x, blockIdx.y) + 1), tile((int)list[0]),
          count((int)list[-1]) {}

    __device__ void advance(const rf_search_params &) {
        tile = (int)__ldg(++list);
    }
};

/* A tile takes one pass over the columns, or in the fine filter three: first plane with first,
 * first with second, and second with first.
 *
 * Sums may be taken in any order. So a pass goes round the slabs from the oldest one that the
 * stages still hold, and those of A need not be copied again. */
template <typename Tiles> class filter_slabs {
    const rf_filter_arguments &args;
    const char *const strip;
    rf_slabs plane = {};
    Tiles tiles;
    int pass = 0, slab = 0, slabs_left = 0;

    __device__ void begin_pass() {
        const rf_search_params &params = args.params;
        const int64_t second = (int64_t)args.format.slabs * RF_STRIP_SLAB_BYTES;
        plane = {strip + (pass == 2 ? second : 0),
                 static_cast<const char *>(params.b.packed) +
                     rf_packed_offset(args.format, tiles.tile * RF_TILE) +
                     (pass == 1 ? second : 0)};
        slabs_left = args.format.slabs;
        if (args.stages < slabs_left)
            slab += (slab < args.stages ? slabs_left : 0) - args.stages;
        pass = args.format.fine_bits && pass < 2 ? pass + 1 : 0;
        if (pass == 0) {
            tiles.count--;
            tiles.advance(params);
        }
    }

  public:
    __device__ filter_slabs(const rf_filter_arguments &arguments, Tiles run)
        : args(arguments), strip(static_cast<const char *>(args.params.a.packed) +
                                 rf_packed_offset(args.format, strip_start(args.params))),
          tiles(run) {}

    __device__ rf_slabs operator()() {
        if (slabs_left == 0 && tiles.count == 0)
            return {};
        if (slabs_left == 0)
            begin_pass();
        const int64_t offset = (int64_t)slab * RF_STRIP_SLAB_BYTES;
        slab = slab + 1 < args.format.slabs ? slab + 1 : 0;
        slabs_left--;
        return {plane.a + offset, plane.b + offset};
    }
};

/* Fills the room for the strip. Rows outside the round have a NaN for a bias, and do not count. */
template <typename Loop>
RF_INLINE rf_strip_terms load_strip(const rf_filter_arguments &args, const Loop &loop) {
    const rf_search_params &params = args.params;
    const rf_row_terms mine = rf_terms_of(params.a)[strip_start(params) + threadIdx.x];
    room().a[threadIdx.x] = mine;
    if (params.sink.bounds)
        return loop.sync(), rf_strip_terms{};
    const float min_score = rf_row_min_score(
        params, args.frame, rf_member_row(&params.a, strip_row(params) + threadIdx.x));
    if (min_score == min_score)
        args.marked.min_scores[strip_row(params) + threadIdx.x] = min_score;
    room().quick[threadIdx.x] = {rf_filter_step(mine) * RF_STEP_FACTOR, mine.bias - min_score};
    loop.sync();
    rf_strip_terms strip = {{}, {0, -FLT_MAX}, 0};
#pragma unroll 2
    for (int n = rf_lane_index(); n < RF_STRIP; n += RF_WARP) {
        rf_row_terms row = room().a[n];
        const rf_quick_terms quick = room().quick[n];
        row.bias = quick.bias;
        strip.shares = rf_filter_shares_with(strip.shares, row);
        strip.most = {fmaxf(strip.most.step, quick.bias == quick.bias ? quick.step : 0),
                      fmaxf(strip.most.bias, quick.bias)};
    }
    strip = rf_warp_merge(strip, [](rf_strip_terms a, rf_strip_terms b) {
        return rf_strip_terms{rf_larger_shares(a.shares, b.shares),
                              {fmaxf(a.most.step, b.most.step), fmaxf(a.most.bias, b.most.bias)},
                              0};
    });
    strip.common_bias = fminf(strip.most.bias, 0);
    strip.most.bias -= strip.common_bias;
    loop.sync();
    room().quick[threadIdx.x].bias -= strip.common_bias;
    loop.sync();
    return strip;
}

/* Testing keys takes registers, so the other searches have kernels without it. */
enum epilogue_kind { LISTS, LISTS_BY_KEYS, WRITES_BOUNDS, WRITES_MAXIMA };

template <rf_operand_type TYPE, epilogue_kind KIND, typename Tiles = all_tiles, bool NARROW = false>
RF_INLINE void filter(const rf_filter_arguments &args) {
    constexpr bool WRITES = KIND == WRITES_BOUNDS || KIND == WRITES_MAXIMA;
    const rf_search_params &params = args.params;
    const int64_t run_start = (int64_t)blockIdx.y * args.run;
    const int64_t first = rf_max(run_start, rf_first_needed(&params, strip_start(params)));
    Tiles tiles(args, first, rf_min(run_start + args.run, params.places));
    const int count = tiles.count;
    if (count <= 0 || (!WRITES && __syncthreads_or(threadIdx.x == 0 && is_full(args))))
        return;

    const int end = strip_end(params);
    rf_main_loop<TYPE, filter_slabs<Tiles>, NARROW> loop(loop_memory(), args.stages, {args, tiles},
                                                         end);
    if (!loop.start())
        return;
    const rf_strip_terms strip = load_strip(args, loop);
    group_writer<rf_sum_of<TYPE>> writer(args);
    /* If they fit in registers, terms are loaded a tile ahead, since they come from memory. */
    constexpr bool AHEAD = RF_LANE_B_ROWS <= 2;
    b_terms next(params.b, tiles.tile);
#pragma unroll 1
    for (int left = count; left > 0; left--) {
        b_terms b = next;
        rf_quick_test test;
        if (!AHEAD)
            rf_prefetch(rf_terms_of(params.b) + tiles.tile * RF_TILE + rf_warp_b_row() +
                        2 * rf_lane_index());
        const auto meanwhile = [&] {
            b = AHEAD ? next : b_terms(params.b, tiles.tile);
            test = {b.of, args.format, strip, end};
            tiles.advance(params);
            if (AHEAD)
                next = b_terms(params.b, tiles.tile);
        };
        const auto epilogue = [&](const rf_warp_sums<rf_sum_of<TYPE>> &sums) {
            if constexpr (KIND == WRITES_MAXIMA) {
                write_maxima(params, sums, b, first + count - left);
            } else if constexpr (KIND == WRITES_BOUNDS) {
                write_bounds(params, sums, b, first + count - left);
            } else {
                uint32_t marks = test.mark_groups(sums, room().quick, end);
                if constexpr (KIND == LISTS_BY_KEYS)
                    marks = thin_marks(params, test, sums, marks, b.first);
                if (const unsigned lanes = __ballot_sync(RF_ALL_LANES, marks && !writer.failed))
                    writer.take(sums, marks, lanes, b.first);
            }
        };
        loop.multiply(args.format.slabs, epilogue, args.format.fine_bits, meanwhile);
    }
    writer.close();
}

RF_KERNEL(rf_pairs_filter, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_SIGNED_BYTES, LISTS>(args);
}

RF_KERNEL(rf_pairs_filter_bounds, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_SIGNED_BYTES, WRITES_BOUNDS>(args);
}

RF_KERNEL(rf_pairs_narrow_filter, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_SIGNED_BYTES, LISTS, all_tiles, true>(args);
}

RF_KERNEL(rf_pairs_half_filter, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_HALVES, LISTS>(args);
}

RF_KERNEL(rf_pairs_half_filter_bounds, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_HALVES, WRITES_BOUNDS>(args);
}

RF_KERNEL(rf_pairs_filter_by_keys, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_SIGNED_BYTES, LISTS_BY_KEYS>(args);
}

RF_KERNEL(rf_pairs_half_filter_by_keys, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_HALVES, LISTS_BY_KEYS>(args);
}

RF_KERNEL(rf_pairs_filter_pruned, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_SIGNED_BYTES, LISTS, needed_tiles>(args);
}

RF_KERNEL(rf_pairs_half_filter_pruned, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_HALVES, LISTS, needed_tiles>(args);
}

RF_KERNEL(rf_pairs_filter_maxima, RF_LOOP_THREADS, 1, rf_filter_arguments) {
    filter<RF_SIGNED_BYTES, WRITES_MAXIMA>(args);
}
