/* How operands reach the tile kernel. A *piece* is 32 rows of `a`, or 32 columns of `b`, by one
 * step of the depth. Lane 4 g + t multiplies a group of four rows at places 4 t to 4 t + 3: the
 * order of the terms is nothing to a dot product. Those 16 elements are four *lines* that run
 * whichever way memory does, and they wait in shared memory in their own type. */
#ifndef RF_CUDA_MATMUL_KERNELS_PIECES_CUH
#define RF_CUDA_MATMUL_KERNELS_PIECES_CUH

#include "cuda/matmul/kernels/arguments.h"
#include "cuda/matmul/kernels/cached_copy.cuh"

constexpr int RF_LINE = 4;

using rf_lane_block = float[RF_LINE][RF_LINE]; /* [row][place along the depth] */

/* That group. In this order, a quad's results lie side by side in memory. */
RF_INLINE int rf_group_of(int g) {
    return g / 2 + g % 2 * RF_LINE;
}

/* What a loop is compiled for: any layout, whole lines of f32, or the very piece of the other
 * operand. */
enum rf_piece_kind { RF_ANY_PIECE, RF_FLOATS_ALONG, RF_FLOATS_ACROSS, RF_SAME_PIECE };

struct rf_piece {
    uint4 lines[RF_LINE][RF_WARP];

    /* Eight lanes meet no bank conflict, whether they share g / 2 or t. */
    static __device__ int slot(int g, int t) {
        return RF_LINE * g + (t + g / 2) % RF_LINE;
    }
};

/* A lane's part in copying one operand's pieces. Neighbouring lanes copy neighbouring lines. */
class rf_piece_copier {
    const char *next;
    int rows;        /* of this lane's four, that exist */
    int place, slot; /* its first along the depth, and its own in the piece */

    template <int BYTES>
    __device__ void copy_lines(const rf_tile_layout &layout, uint4 *to, int lines) const {
#pragma unroll
        for (int l = 0; l < RF_LINE; l++)
            rf_copy_cached<BYTES>(to + l * RF_WARP, next + l * layout.line_stride, l < lines);
    }

    template <typename Element>
    __device__ void copy_elements(const rf_tile_layout &layout, uint4 *to, int lines,
                                  int length) const {
        Element held[RF_LINE][RF_LINE];
#pragma unroll
        for (int n = 0; n < RF_LINE * RF_LINE; n++) {
            const int l = n / RF_LINE, e = n % RF_LINE;
            const auto from = reinterpret_cast<const Element *>(next + l * layout.line_stride +
                                                                e * layout.element_stride);
            if constexpr (sizeof(Element) == sizeof(float))
                rf_copy_cached<sizeof(float)>(reinterpret_cast<Element *>(to + l * RF_WARP) + e,
                                              from, l < lines && e < length);
            else
                held[l][e] = l < lines && e < length ? __ldg(from) : 0;
        }
#pragma unroll
        for (int l = 0; sizeof(Element) < sizeof(float) && l < RF_LINE; l++)
            memcpy(to + l * RF_WARP, held[l], sizeof held[l]);
    }

  public:
    /* For `rows_left` rows from the one that has the element `first`. */
    __device__ rf_piece_copier(const rf_tile_layout &layout, const char *first, int64_t rows_left) {
        const int lane = rf_lane_index(), t = layout.across ? lane / 8 : lane % RF_LINE;
        const int g = layout.across ? lane % RF_LINE * 2 + lane % 8 / RF_LINE : lane / RF_LINE;
        const int row = RF_LINE * rf_group_of(g);
        place = RF_LINE * t;
        slot = rf_piece::slot(g, t);
        next = first + (layout.across ? place : row) * layout.line_stride +
               (layout.across ? row : place) * layout.element_stride;
        rows = (int)rf_max(rf_min(rows_left - row, RF_LINE), 0);
    }

    /* Queues the next piece. Zeros stand for the rows that do not exist, and for what lies beyond
     * `depth_left`. */
    template <rf_piece_kind KIND>
    __device__ void copy(const rf_tile_layout &layout, int depth_left, rf_piece &piece) {
        const bool across = KIND == RF_ANY_PIECE ? layout.across : KIND == RF_FLOATS_ACROSS;
        const int depth = min(depth_left - place, RF_LINE), length = across ? rows : depth;
        const int lines = length <= 0 ? 0 : across ? depth : rows;
        const int bytes = length == RF_LINE || length <= 0 ? layout.line_bytes : 0;
        uint4 *to = &piece.lines[0][slot];
        if (KIND != RF_ANY_PIECE || bytes == 16)
            copy_lines<16>(layout, to, lines);
        else if (bytes == 8)
            copy_lines<8>(layout, to, lines);
        else if (bytes == 4)
            copy_lines<4>(layout, to, lines);
        else if (layout.size == 4)
            copy_elements<uint32_t>(layout, to, lines, length);
        else if (layout.size == 2)
            copy_elements<uint16_t>(layout, to, lines, length);
        else
            copy_elements<uint8_t>(layout, to, lines, length);
        next += layout.step;
    }
};

/* Element e of a line of any shorter type than f32. */
template <rf_type TYPE> RF_INLINE float rf_line_element(uint2 line, int e) {
    const uint32_t half = (e < 2 ? line.x : line.y) >> e % 2 * 16, byte = line.x >> e * 8;
    return TYPE == RF_BF16  ? rf_widen_bf16((uint16_t)half)
           : TYPE == RF_F16 ? rf_convert_f16((uint16_t)half)
           : TYPE == RF_I16 ? (float)(int16_t)half
           : TYPE == RF_U16 ? (float)(uint16_t)half
           : TYPE == RF_I8  ? (float)(int8_t)byte
                            : (float)(uint8_t)byte;
}

template <rf_type TYPE> RF_INLINE void rf_read_lines(const uint4 *from, rf_lane_block &lines) {
#pragma unroll
    for (int l = 0; l < RF_LINE; l++)
        if constexpr (TYPE == RF_F32) {
            const uint4 line = from[l * RF_WARP];
            memcpy(lines[l], &line, sizeof line);
        } else {
            const uint2 line = *reinterpret_cast<const uint2 *>(from + l * RF_WARP);
#pragma unroll
            for (int e = 0; e < RF_LINE; e++)
                lines[l][e] = rf_line_element<TYPE>(line, e);
        }
}

/* This lane's elements of a piece that has arrived. */
template <rf_piece_kind KIND>
RF_INLINE void rf_read_piece(const rf_piece &piece, rf_type type, const rf_tile_layout &layout,
                             rf_lane_block &x) {
    const bool across = KIND == RF_ANY_PIECE ? layout.across : KIND == RF_FLOATS_ACROSS;
    const uint4 *from =
        &piece.lines[0][rf_piece::slot(rf_lane_index() / RF_LINE, rf_lane_index() % RF_LINE)];
    rf_lane_block lines;
    if (KIND != RF_ANY_PIECE || type == RF_F32)
        rf_read_lines<RF_F32>(from, lines);
    else if (!rf_is_integer(type))
        type == RF_F16 ? rf_read_lines<RF_F16>(from, lines) : rf_read_lines<RF_BF16>(from, lines);
    else if (rf_type_size(type) == 1)
        type == RF_I8 ? rf_read_lines<RF_I8>(from, lines) : rf_read_lines<RF_U8>(from, lines);
    else
        type == RF_I16 ? rf_read_lines<RF_I16>(from, lines) : rf_read_lines<RF_U16>(from, lines);
#pragma unroll
    for (int r = 0; r < RF_LINE; r++)
#pragma unroll
        for (int k = 0; k < RF_LINE; k++)
            x[r][k] = across ? lines[k][r] : lines[r][k];
}

#endif
