/* Groups of matching rows, by union-find in the caller's array: no pair is kept. A row's link is -1
 * until it has a match, and afterwards never points to a higher row. */
#include "api/groups.h"

#include "api/validate.h"

static int64_t find_root(int64_t *link, int64_t row) {
    if (link[row] < 0)
        link[row] = row;
    while (link[row] != row) {
        link[row] = link[link[row]];
        row = link[row];
    }
    return row;
}

static int join(void *link, int64_t count, const int64_t *i, const int64_t *j, const void *values) {
    (void)values;
    for (int64_t m = 0; m < count; m++) {
        const int64_t left = find_root(link, i[m]), right = find_root(link, j[m]);
        ((int64_t *)link)[rf_max(left, right)] = rf_min(left, right);
    }
    return 0;
}

rf_status rf_groups_by(__typeof__(rf_matches) *search, rf_context *context, rf_metric metric,
                       const rf_matrix *a, const rf_pairs_options *options, int64_t *groups) {
    rf_matrix view;
    rf_extent extent;
    RF_TRY(rf_validate_view(a, "a", &view));
    RF_TRY(rf_validate_array(groups, "groups", 1, view.rows, 0, sizeof *groups, &extent));
    RF_TRY(rf_validate_apart_from(extent, &view, "a"));
    for (int64_t row = 0; row < view.rows; row++)
        groups[row] = -1;
    RF_TRY(search(context, metric, a, NULL, options, join, groups));
    for (int64_t row = 0; row < view.rows; row++)
        if (groups[row] >= 0)
            groups[row] = groups[groups[row]]; /* lower rows already point at their roots */
    return RF_OK;
}

rf_status rf_groups(rf_context *context, rf_metric metric, const rf_matrix *a,
                    const rf_pairs_options *options, int64_t *groups) {
    return rf_groups_by(rf_matches, context, metric, a, options, groups);
}
