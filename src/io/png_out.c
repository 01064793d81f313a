/* Heat maps, through libpng. Values are averaged into cells as they come, so memory is bounded by
 * the picture and not by the array. Of a check's marks, a cell keeps the worst. */
#include "io/write.h"

#ifdef RF_HAVE_LIBPNG
#include <png.h>
#include <stdlib.h>

enum {
    LONGEST_SIDE = 1200, /* in cells */
    SMALL_SIDE = 512,    /* smaller pictures get several pixels for each cell */
    THINNEST_MAP = 48,   /* in pixels, so that the marks of a single row can be seen */
    CLIPPED_PERCENT = 1, /* at each end */
    SHADES = 255,        /* the palette's last entry is for NaN */
};

/* ---- Averaging ------------------------------------------------------------------------------- */

typedef struct cell {
    double sum; /* of value / area, which cannot overflow */
    int64_t count;
} cell;

typedef struct cell_grid {
    int64_t tall, wide; /* elements in a cell */
    int64_t rows, cols;
} cell_grid;

static cell_grid grid_of(const rf_write_options *result) {
    const int64_t tall = rf_divide_up(result->rows, LONGEST_SIDE);
    const int64_t wide = rf_divide_up(result->cols, LONGEST_SIDE);
    return (cell_grid){tall, wide, rf_divide_up(result->rows, tall),
                       rf_divide_up(result->cols, wide)};
}

static rf_status begin_picture(rf_output *output) {
    if (output->options.rows == 0 || output->options.cols == 0)
        return rf_refuse("an array with no elements makes no picture");
    const cell_grid g = grid_of(&output->options);
    RF_TRY(rf_bytes_allocate(&output->kept[0], g.rows * g.cols, sizeof(cell)));
    memset(output->kept[0].data, 0, output->kept[0].size);
    return RF_OK;
}

static rf_status add_values(rf_output *output, const void *values, int64_t count) {
    const rf_write_options *result = &output->options;
    const cell_grid g = grid_of(result);
    const double weight = 1 / (double)(g.tall * g.wide);
    int64_t row = output->written / result->cols, col = output->written % result->cols;
    for (int64_t k = 0; k < count; row++, col = 0) {
        cell *into = (cell *)output->kept[0].data + row / g.tall * g.cols + col / g.wide;
        for (int64_t left = g.wide - col % g.wide; k < count && col < result->cols; k++, col++) {
            const double value = rf_load(values, result->type, k);
            if (result->marks) {
                *into = (cell){fmax(into->sum, value), g.tall * g.wide};
            } else if (!rf_is_nan(value)) {
                into->sum += value * weight;
                into->count++;
            }
            if (--left == 0) {
                left = g.wide;
                into++;
            }
        }
    }
    return RF_OK;
}

static double mean_of(const cell_grid *g, const cell *c) {
    return c->count ? c->sum * ((double)(g->tall * g->wide) / (double)c->count) : rf_nan();
}

/* ---- The range ------------------------------------------------------------------------------- */

typedef struct colour_range {
    double low, high;
    bool clipped;
} colour_range;

static int compare_doubles(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Where nearly all cells are equal, clipping would hide the others, so the range is whole. */
static rf_status find_range(rf_output *output, const cell_grid *g, colour_range *found) {
    const cell *cells = (const cell *)output->kept[0].data;
    RF_TRY(rf_bytes_allocate(&output->kept[1], g->rows * g->cols, sizeof(double)));
    double *sorted = (double *)output->kept[1].data;
    size_t count = 0;
    for (int64_t k = 0; k < g->rows * g->cols; k++) {
        sorted[count] = mean_of(g, &cells[k]);
        count += rf_is_finite(sorted[count]);
    }
    *found = (colour_range){0};
    if (count == 0)
        return RF_OK;
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    size_t cut = count * CLIPPED_PERCENT / 100;
    cut = sorted[cut] < sorted[count - 1 - cut] ? cut : 0;
    *found = (colour_range){sorted[cut], sorted[count - 1 - cut], cut > 0};
    return RF_OK;
}

static png_byte shade_of(double value, colour_range r) {
    if (rf_is_nan(value))
        return SHADES;
    if (value <= r.low || value >= r.high)
        return value > r.low ? SHADES - 1 : 0;
    const double scale = rf_is_finite(r.high - r.low) ? 1 : 0.5;
    const double fraction = (value * scale - r.low * scale) / (r.high * scale - r.low * scale);
    return (png_byte)lround(fraction * (SHADES - 1));
}

/* ---- Colours --------------------------------------------------------------------------------- */

static png_byte encode_srgb(double linear) {
    const double x = fmin(fmax(linear, 0), 1);
    return (png_byte)lround(255 * (x <= 0.0031308 ? 12.92 * x : 1.055 * pow(x, 1 / 2.4) - 0.055));
}

/* A path through Ottosson's Oklab space from dark violet, by blue and green, to yellow. Lightness
 * rises evenly, so equal steps look equal, also in grey and to colour-blind readers. The chroma
 * dips in the middle, where sRGB has no strong cyan. */
static void fill_palette(png_byte palette[SHADES + 1][3]) {
    for (int shade = 0; shade < SHADES; shade++) {
        const double t = shade / (SHADES - 1.0), lightness = 0.26 + 0.67 * t;
        const double hue = (312 - 208 * t) * M_PI / 180;
        const double chroma = 0.09 + 0.08 * t * t * t + 0.02 * (1 - t) * (1 - t);
        const double a = chroma * cos(hue), b = chroma * sin(hue);
        const double l = pow(lightness + 0.3963377774 * a + 0.2158037573 * b, 3);
        const double m = pow(lightness - 0.1055613458 * a - 0.0638541728 * b, 3);
        const double s = pow(lightness - 0.0894841775 * a - 1.2914855480 * b, 3);
        palette[shade][0] = encode_srgb(4.0767416621 * l - 3.3077115913 * m + 0.2309699292 * s);
        palette[shade][1] = encode_srgb(-1.2684380046 * l + 2.6097574011 * m - 0.3413193965 * s);
        palette[shade][2] = encode_srgb(-0.0041960863 * l - 0.7034186147 * m + 1.7076147010 * s);
    }
    memset(palette[SHADES], 128, sizeof palette[SHADES]);
}

/* ---- The file -------------------------------------------------------------------------------- */

static rf_status encode(rf_output *output, const cell_grid *g, colour_range r) {
    const int64_t zoom = rf_max(SMALL_SIDE / rf_max(g->rows, g->cols), 1);
    const int64_t least = output->options.marks ? THINNEST_MAP : 0;
    const int64_t across = rf_max(zoom, least / g->cols), down = rf_max(zoom, least / g->rows);
    png_byte palette[SHADES + 1][3];
    fill_palette(palette);
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)(g->cols * across),
                       .height = (png_uint_32)(g->rows * down),
                       .format = PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    rf_bytes *pixels = &output->kept[2], *encoded = &output->kept[3];
    RF_TRY(rf_bytes_allocate(pixels, (int64_t)image.width * image.height, sizeof *palette));
    RF_TRY(rf_bytes_allocate(encoded, (int64_t)size, 1));
    const cell *cells = (const cell *)output->kept[0].data;
    char *pixel = pixels->data;
    for (int64_t y = 0; y < image.height; y++)
        for (int64_t x = 0; x < image.width; x++) {
            const double mean = mean_of(g, &cells[y / down * g->cols + x / across]);
            pixel = mempcpy(pixel, palette[shade_of(mean, r)], sizeof *palette);
        }
    if (!png_image_write_to_memory(&image, encoded->data, &size, 0, pixels->data, 0, NULL))
        return rf_fail(RF_ERROR_MEMORY, "cannot encode it: %s", image.message);
    return rf_file_write(&output->file, encoded->data, size);
}

static rf_sentence legend_of(const rf_write_options *result, colour_range r) {
    if (result->marks)
        return rf_format("dark entries are equal, green ones near, and yellow ones off");
    char low[RF_NUMBER_ROOM], high[RF_NUMBER_ROOM];
    (void)rf_format_number(r.low, rf_result_type_of(result->type), low);
    (void)rf_format_number(r.high, rf_result_type_of(result->type), high);
    return rf_format("colours range from %s (dark) to %s (yellow), percentiles %d to %d", low, high,
                     r.clipped ? CLIPPED_PERCENT : 0, r.clipped ? 100 - CLIPPED_PERCENT : 100);
}

static rf_status end_picture(rf_output *output) {
    const rf_write_options *result = &output->options;
    const cell_grid g = grid_of(result);
    colour_range r = {RF_MARK_EQUAL, RF_MARK_OFF, false};
    if (!result->marks)
        RF_TRY(find_range(output, &g, &r));
    RF_TRY(encode(output, &g, r));
    rf_sentence line = legend_of(result, r);
    if (g.tall * g.wide > 1)
        rf_add_clause(&line, "; ", "a pixel is the %s of %" PRId64 " x %" PRId64 " elements",
                      result->marks ? "worst" : "mean", g.tall, g.wide);
    rf_notify(result->listener, RF_NOTE, output->name, line);
    return RF_OK;
}

const rf_writer rf_png_writer = {.begin = begin_picture, .values = add_values, .end = end_picture};
#else
static rf_status refuse(void) {
    return rf_lacks("write .png files", "libpng", "libpng-dev");
}

const rf_writer rf_png_writer = {.load = refuse};
#endif
