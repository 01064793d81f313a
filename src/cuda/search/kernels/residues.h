/* The residue engine's layout and arguments. Both C and CUDA compile this.
 * docs/internals/residues.md has the method and its proof.
 *
 * A panel's `packed` is [strip][modulus][slab] of 256 rows by 64 columns of bytes, and a slab is
 * [8 rows][16 bytes][row] of 16 bytes: the blocks that the tensor cores read. Its `table` is an
 * rf_rounding for each row. Both are padded to whole strips. */
#ifndef RF_CUDA_SEARCH_KERNELS_RESIDUES_H
#define RF_CUDA_SEARCH_KERNELS_RESIDUES_H

#include "cuda/search/kernels/tiles.h"

enum {
    /* With 21 moduli the grid has 80 bits, and the encoding takes up to 82. With 13 it has 50,
     * about all that the decoding of f32 results keeps. */
    RF_MOST_MODULI = 21,
    RF_MOST_F32_MODULI = 13,
    /* So many slabs of products of bytes add up to less than 2^31. */
    RF_LONGEST_SLICE = (1 << 15) / RF_SLAB_COLS,
    /* A whole number of up to this many bits is read from one double, and a longer one from two. */
    RF_SHORT_BITS = 51,
    RF_RESIDUAL_BITS = 8,
    RF_BATCH_UNITS = 528, /* whole waves of 132 multiprocessors, and little enough for arguments */
    RF_UNIT_PAIRS = RF_STRIP * RF_TILE
};

/* ---- Whole numbers as residues ---- */

/* Adding the first rounds a size of up to 2^51 to a whole number, which then stands in the sum's
 * bits. The second does that for sizes below 2^31, and keeps to the low word. */
#define RF_LOW_ANCHOR 0x1.8p52
#define RF_HIGH_ANCHOR (0x1p52 + 0x1p31)

/* The weights are place values modulo `value`, a byte for each byte of a word: of the low and the
 * high word of 64 bits, and of a word that counts multiples of 2^52. */
typedef struct rf_modulus {
    uint32_t value;
    float inverse; /* rounded up */
    uint32_t weights[3];
    uint32_t bias; /* takes the anchors' bits away again */
} rf_modulus;

/* Scaled rows are rounded to multiples of 2^-bits, and held as residues of those whole numbers. */
typedef struct rf_moduli {
    int count, bits;
    int slabs; /* in a row: at least 1 */
    rf_modulus of[RF_MOST_MODULI];
} rf_moduli;

/* What rounding did to a row, in those multiples. Both are upper bounds, and 0 if the truth is. */
typedef struct rf_rounding {
    uint32_t residual; /* the sum of the changes' sizes, times 2^RF_RESIDUAL_BITS */
    uint32_t peak;     /* the high word of a double: the largest size of an element */
} rf_rounding;

typedef struct rf_encode_arguments {
    rf_cuda_panel panel;
    const double *centre;
    rf_moduli moduli;
} rf_encode_arguments;

/* A sample of a panel's scaled rows, to choose the grid by. */
enum { RF_SAMPLED_ROWS = 64, RF_SAMPLED_SLABS = 64, RF_DEPTHS = 96, RF_PEAK_BITS = 16 };

typedef struct rf_depths {
    uint32_t elements[RF_DEPTHS]; /* whose lowest bit is 2^-n; the last counts all beyond too */
    uint32_t peaks;               /* the sum of the rows' largest sizes, times 2^RF_PEAK_BITS */
} rf_depths;

typedef struct rf_depths_arguments {
    rf_cuda_panel panel;
    const double *centre;
    int slabs;
    rf_depths *depths; /* added to */
} rf_depths_arguments;

/* ---- Their products ---- */

/* A strip of A, counted from the round's first, against a tile of B's panel. */
typedef struct rf_unit {
    int strip, tile;
} rf_unit;

/* More than a round has. */
enum { RF_UNIT_STRIPS = 2 * RF_TALLEST_ROUND / RF_STRIP };

/* A part of a unit is its product by one modulus over one slice of the slabs. `products` is
 * [unit][slice][modulus][octet][row of B] of 8 residues, for the rows of A in rf_octet_row. */
typedef struct rf_residue_batch {
    int count, parts, slice_slabs;
    uint8_t *products;
    uint32_t units[RF_BATCH_UNITS]; /* the tile times RF_UNIT_STRIPS, plus the strip */
} rf_residue_batch;

RF_INLINE rf_unit rf_unit_at(const rf_residue_batch *batch, int n) {
    const rf_unit unit = {(int)(batch->units[n] % RF_UNIT_STRIPS),
                          (int)(batch->units[n] / RF_UNIT_STRIPS)};
    return unit;
}

/* Two octets share 16 rows of A, in the order that MMAs leave them in. */
RF_INLINE int rf_octet_row(int octet, int byte) {
    return octet * 4 + byte / 4 * 2 + byte % 2 + byte / 2 % 2 * 8;
}

typedef struct rf_products_arguments {
    rf_cuda_sink sink;
    const char *a, *b; /* packed: from the round's first strip, and the panel's */
    int rows;          /* of A, from there to the round's end */
    int stages;
    rf_moduli moduli;
    rf_residue_batch batch;
} rf_products_arguments;

/* ---- And back ---- */

enum { RF_FRACTION_DIGITS = 6, RF_F32_FRACTION_DIGITS = 4 }; /* of 16 bits */

typedef struct rf_decode_arguments {
    rf_search_params params;
    int count;
    double grid;         /* 2^-bits */
    rf_ball span;        /* the product of the moduli, times the grid squared */
    double least_error;  /* of a scaled dot product, if rounding changed neither row */
    double finest_error; /* the same, if it is decoded as for an f64 result */
    /* A dot product's share of the span is, but for a whole number, the sum of each of its residues
     * times a fraction. These are their leading digits, with those of two moduli in a word. */
    uint32_t fractions[(RF_MOST_MODULI + 1) / 2][RF_FRACTION_DIGITS];
    rf_residue_batch batch;
} rf_decode_arguments;

#endif
