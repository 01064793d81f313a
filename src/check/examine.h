/* Examining a few entries on the host, to find what reproduces them.
 *
 * A hypothesis predicts each examined entry. It stands if every prediction is within rounding of
 * what was found. Its score is the bits of agreement, less the bits that it took to choose it among
 * its like, so that no claim rests on a coincidence. */
#ifndef RF_CHECK_EXAMINE_H
#define RF_CHECK_EXAMINE_H

#include "check/checker.h"

enum {
    RF_MOST_EXAMINED = 24,
    RF_EXAMINED_TERMS = 1 << 22,    /* in all, but for the first entry's */
    RF_MOST_COPIED_DEPTH = 1 << 25, /* longer entries get no hypothesis that reads terms */
};

typedef struct rf_examined {
    int64_t entry;
    double right, found;
    rf_allowance allowed;  /* with the last place of the result */
    int64_t count;         /* of terms */
    double *x, *y;         /* their elements, or NULL. NaN that is skipped is left out */
    double next_x, next_y; /* the first of the following entry, or NaN */
} rf_examined;

typedef struct rf_hypothesis {
    double score; /* 0 if there is none */
    const char *cause;
    rf_phrase words;
} rf_hypothesis;

typedef struct rf_examination {
    rf_checker *checker;
    const rf_model *model;
    rf_examined entries[RF_MOST_EXAMINED];
    int count;
    bool has_terms;
    bool overrules; /* a hypothesis would make an inconclusive result wrong */
    rf_matrix found,
        right; /* on the host, once the verdict calls for them; `right` is the window */
    rf_hypothesis best;
} rf_examination;

/* ---- examine.c ---- */

/* Replaces the examined entries by the first of these, as many as the terms allow. They lie in the
 * subject's window. Drop them even after a failure. */
rf_status rf_examine(rf_examination *exam, const int64_t *entries, int count);

/* Frees all but the first `kept`. */
void rf_drop_examined(rf_examination *exam, int kept);

/* The same without their allowances. */
rf_status rf_take_entries(rf_examination *exam, const int64_t *entries, int count);

/* The allowance that an examined entry would have under another model. */
rf_status rf_allow_under(const rf_examination *exam, const rf_model *model,
                         const rf_examined *entry, rf_allowance *allowed);

static inline bool rf_predicts(const rf_examined *entry, double prediction, double slack) {
    const double miss = fabs(entry->found - prediction);
    return rf_are_alike(entry->found, prediction) ||
           (miss <= slack * entry->allowed.likely &&
            !(2 * miss > fabs(entry->found - entry->right)));
}

/* The score of a prediction for each examined entry, which may miss by `slack` times the allowance;
 * 0 unless it beats the best so far. NaN for a finite entry predicts nothing. */
double rf_score_of(const rf_examination *exam, const double *predictions, double slack,
                   double cost);

#define rf_consider(exam, predictions, slack, cost, its_cause, ...)                                \
    do {                                                                                           \
        const double rf_score_found = rf_score_of(exam, predictions, slack, cost);                 \
        if (rf_score_found > 0)                                                                    \
            (exam)->best = (rf_hypothesis){rf_score_found, its_cause, rf_say(__VA_ARGS__)};        \
    } while (0)

/* ---- orders.c ---- */

typedef struct rf_recipe {
    int order;
    bool fused, other_ending;
    rf_float_format sums;
} rf_recipe;

/* Finds an ordinary way, with sums in that format, that gives the bits of all examined entries. */
rf_status rf_find_recipe(const rf_examination *exam, rf_float_format sums, rf_recipe *recipe,
                         bool *found);

/* Whether it gives those of the entries that are now examined. */
rf_status rf_try_recipe(const rf_examination *exam, const rf_recipe *recipe, bool *gives);
rf_phrase rf_say_recipe(const rf_recipe *recipe);

/* ---- Hypotheses of faults. Each improves on exam->best if it can ---- */

rf_status rf_suspect_terms(rf_examination *exam);     /* lost_terms.c */
rf_status rf_suspect_precision(rf_examination *exam); /* precision.c */
void rf_suspect_values(rf_examination *exam);         /* slips.c */

/* A claim by the size of the differences alone, for when nothing reproduces them. */
rf_status rf_suspect_by_size(rf_examination *exam);

/* ---- regions.c ---- */

/* The entries of the window that differ by more than a threshold. */
typedef struct rf_region {
    double threshold;
    int64_t count, first, last;
    int64_t first_col, last_col;
    int64_t rows;         /* that have one */
    int64_t above, below; /* the diagonal */
    double value;         /* that was found in the first */
    bool uniform;         /* and in all the others */
} rf_region;

/* Finds them, marks them in any map, and lists up to RF_MOST_EXAMINED, spread among them. */
rf_status rf_find_region(const rf_examination *exam, double threshold, rf_region *region,
                         int64_t *entries, int *count);

/* Where they lie, and what they hold. `first_wrong` is -1 unless those before it are right. */
void rf_explain_region(const rf_examination *exam, const rf_region *region, int64_t first_wrong,
                       rf_diagnosis *diagnosis);

#endif
