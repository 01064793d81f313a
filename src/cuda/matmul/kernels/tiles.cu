/* Products on the f64 tensor cores, of elements that floats hold, so that every term is exact.
 *
 * A warp takes a tile of 32 x 32 results over one slice of the depth. In a large product, a block's
 * four warps take a square of tiles and share their operands. Otherwise each goes its own way, so
 * the same kernel serves batches of small matrices, thin ones and deep ones. The rows' norms, signs
 * and grain are noted in passing, and give each sum the watched bound of exact/product.h. */
#include "cuda/matmul/kernels/refine.cuh"
#include "cuda/matmul/kernels/tile_sums.cuh"
#include "cuda/matmul/kernels/zeros.cuh"

constexpr int STAGES = 3;
constexpr int MOST_REFINED = 8; /* results of a tile, before it is searched for exact zeros */

union tile_room {
    rf_piece pieces[STAGES][2];
    summed_tile tile;
    rf_exact_room exact;
};
static_assert(sizeof(tile_room) == RF_TILE_ROOM_BYTES);

/* Brings a warp its pieces. In a square, each warp copies one of the four that the block needs: the
 * rows for the first and the last, and the columns for the other two. */
class tile_feed {
    const rf_product_params &params;
    rf_piece_copier a, b;
    rf_piece (*mine)[2];

    static __device__ const char *element(const rf_matrix &x, int64_t offset, int64_t row,
                                          int64_t col) {
        return static_cast<const char *>(rf_element_address(&x, row, col)) +
               offset * rf_type_size(x.type);
    }

  public:
    const bool copies_a, copies_b;
    const rf_piece *rows, *columns; /* in the first stage */

    __device__ tile_feed(const rf_product_params &all, rf_batch_offsets offsets,
                         rf_result_place corner, int64_t first, tile_room *rooms)
        : params(all), a(all.layouts[0], element(all.job.a, offsets.a, corner.row, first),
                         all.job.a.rows - corner.row),
          b(all.layouts[1], element(all.job.b, offsets.b, first, corner.col),
            all.job.b.cols - corner.col),
          mine(rooms[rf_warp()].pieces), copies_a(!all.squares || rf_warp() % 3 == 0),
          copies_b(all.squares ? !copies_a : !all.symmetric || corner.row != corner.col),
          rows(&rooms[all.squares ? rf_warp() / 2 * 3 : rf_warp()].pieces[0][0]),
          columns(all.squares ? &rooms[2 - rf_warp() % 2].pieces[0][1] : &mine[0][copies_b]) {}

    template <rf_piece_kind A, rf_piece_kind B> __device__ void fetch(int depth_left, int stage) {
        if (depth_left > 0 && copies_a)
            a.copy<A>(params.layouts[0], depth_left, mine[stage][0]);
        if (B != RF_SAME_PIECE && depth_left > 0 && copies_b)
            b.copy<B>(params.layouts[1], depth_left, mine[stage][1]);
        rf_copy_commit();
    }

    __device__ void meet() const {
        if (params.squares)
            __syncthreads();
        else
            __syncwarp();
    }
};

/* A warp whose tile is not `needed` only copies. The grain is of no use once both operands have
 * shown long elements, since sums of their products are rounded; nor the signs, once one is
 * negative. */
template <rf_piece_kind A, rf_piece_kind B>
RF_INLINE void multiply(const rf_product_params &params, tile_feed &feed, bool needed, int depth,
                        lane_tile &tile) {
    constexpr bool SAME = B == RF_SAME_PIECE;
    rf_row_notes &b_notes = SAME ? tile.a : tile.b;
    bool notes_grain = true, notes_bits = true;
#pragma unroll 1
    for (int step = 1 - STAGES, stage = 1; step * RF_TILE_STEP < depth;
         step++, stage = stage + 1 < STAGES ? stage + 1 : 0) {
        rf_copy_wait<STAGES - 2>();
        feed.meet();
        feed.fetch<A, B>(depth - (step + STAGES - 1) * RF_TILE_STEP,
                         stage ? stage - 1 : STAGES - 1);
        if (step < 0 || !needed)
            continue;
        rf_lane_block x, other;
        const rf_lane_block &y = SAME ? x : other;
        rf_read_piece<A>(feed.rows[2 * stage], params.job.a.type, params.layouts[0], x);
        if (!SAME)
            rf_read_piece<B>(feed.columns[2 * stage], params.job.b.type, params.layouts[1], other);
        if (step % WATCHED_STEPS == 0 && step > 0)
            tile.starts += peak_of(tile.sums);
#pragma unroll
        for (int place = 0; place < QUAD; place++)
#pragma unroll
            for (int f = 0; f < 2; f++)
#pragma unroll
                for (int n = 0; n < QUAD; n++)
                    rf_mma_f64(tile.sums[f][n], x[2 * f][place], x[2 * f + 1][place], y[n][place]);
        tile.a.add_squares(x);
        if (!SAME)
            tile.b.add_squares(y);
        if (notes_bits) {
            tile.a.add_bits(x);
            b_notes.add_bits(y);
            if (step % WATCHED_STEPS == 0) {
                notes_grain = !(tile.a.are_long() && b_notes.are_long());
                notes_bits =
                    notes_grain || !__any_sync(RF_ALL_LANES, (tile.a.bits | b_notes.bits) >> 31);
            }
            if (notes_grain) {
                tile.a.add_grain(x);
                b_notes.add_grain(y);
            }
        }
    }
    feed.meet();
    if (SAME)
        tile.b = tile.a;
    if (!notes_grain)
        tile.a.below_grain = tile.b.below_grain = 0;
    if (!notes_bits)
        tile.a.bits = UINT32_MAX;
}

/* Every instruction beside the MMAs costs time, so whole lines of f32 have loops of their own. */
template <rf_piece_kind A>
RF_INLINE void multiply_floats(const rf_product_params &params, tile_feed &feed, bool needed,
                               int depth, lane_tile &tile) {
    if (!params.squares && !feed.copies_b)
        multiply<A, RF_SAME_PIECE>(params, feed, needed, depth, tile);
    else if (params.layouts[1].across)
        multiply<A, RF_FLOATS_ACROSS>(params, feed, needed, depth, tile);
    else
        multiply<A, RF_FLOATS_ALONG>(params, feed, needed, depth, tile);
}

RF_KERNEL(rf_matmul_tiles, RF_PRODUCT_THREADS, RF_TILE_BLOCKS, rf_product_params) {
    tile_room *rooms = rf_dynamic_shared<tile_room>(), &room = rooms[rf_warp()];
    const rf_matmul_job &job = args.job;
    const rf_slices &slices = args.slices;
    const rf_work_item item(args,
                            args.squares ? blockIdx.x : blockIdx.x * RF_PRODUCT_WARPS + rf_warp());
    if (item.slice >= slices.count)
        return;
    if (slices.sums && rf_grid_thread() == 0)
        *slices.open_count = 0;
    rf_result_place corner =
        rf_corner_of(args, item, args.squares ? 2 * RF_TILE_SIDE : RF_TILE_SIDE);
    if (args.squares) {
        corner.row += rf_warp() / 2 * RF_TILE_SIDE;
        corner.col += rf_warp() % 2 * RF_TILE_SIDE;
    }
    const int64_t first = item.slice * slices.depth;
    const int rows = (int)rf_min(job.a.rows - corner.row, RF_TILE_SIDE);
    const int cols = (int)rf_min(job.b.cols - corner.col, RF_TILE_SIDE);
    const int depth = (int)rf_min(job.a.cols - first, slices.depth);
    const bool needed = rows > 0 && cols > 0 && !(args.symmetric && corner.row > corner.col);

    tile_feed feed(args, rf_offsets_at(job, item.product), corner, first, rooms);
    lane_tile tile;
    if (!args.layouts[0].whole_floats || !args.layouts[1].whole_floats)
        multiply<RF_ANY_PIECE, RF_ANY_PIECE>(args, feed, needed, depth, tile);
    else if (args.layouts[0].across)
        multiply_floats<RF_FLOATS_ACROSS>(args, feed, needed, depth, tile);
    else
        multiply_floats<RF_FLOATS_ALONG>(args, feed, needed, depth, tile);
    if (!needed || (args.quads && settle_quickly(args, tile, corner, rows, cols, depth)))
        return;

    spread(tile, room.tile);
    const rf_result_place mine = {corner.product, corner.row, corner.col + rf_lane_index()};
    if (!slices.sums) {
        const unsigned open = job.type == RF_F32
                                  ? settle(args, RF_F32, corner, rows, cols, depth, room.tile)
                                  : settle(args, job.type, corner, rows, cols, depth, room.tile);
        const bool many = rf_warp_sum(__popc(open)) > MOST_REFINED;
        rf_refine(args, many ? rf_without_zeros(args, corner, rows, cols, open) : open, mine,
                  room.exact);
    } else if (rf_lane_index() < cols) {
        rf_slice_sum *out =
            slices.sums + item.slice * rf_result_count(&job) + rf_number_of(&job, mine);
        for_each_ball(room.tile, rows, depth, [&](int row, double sum, double radius) {
            out[row * job.b.cols] = {sum, rf_is_finite(sum) ? radius : -1};
        });
    }
}
