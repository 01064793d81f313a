/* Hypotheses that some terms were lost, counted twice, or taken from the next row.
 *
 * Each names a range of the terms, or of the threads that stride through them. With running totals
 * of the formula's sums, trying one costs the same however long the entry. */
#include <stdlib.h>

#include "check/examine.h"

/* Beyond so many places, a range is tried only at whole warps, and a block only if it is one of so
 * many. */
enum { MOST_THREADS = 1024, LONGEST_SEARCHED = 1 << 22, EVERY_PLACE = 1 << 17, WARP = 32 };

/* The formula's sums over some terms. The other two are those that its mean or divisor needs. */
typedef struct totals {
    double main, second, third, count;
} totals;

static totals combine(totals a, double sign, totals b) {
    return (totals){a.main + sign * b.main, a.second + sign * b.second, a.third + sign * b.third,
                    a.count + sign * b.count};
}

typedef struct ledger {
    int64_t length;  /* terms, or threads */
    totals *running; /* before each, and after the last */
    totals next;     /* the following entry's first term */
    rf_means means;
} ledger;

/* Which sums the fault reaches. */
typedef enum reach { MAIN_SUM, ALL_BUT_COUNT, ALL_SUMS, REACHES } reach;

typedef struct search {
    rf_examination *exam;
    ledger ledgers[RF_MOST_EXAMINED];
    int64_t threads; /* 0 while the ledgers are of terms */
    const char *noun;
} search;

static totals totals_of(const rf_model *model, rf_means means, double x, double y) {
    const bool norms = model->divisor == RF_BY_NORMS;
    return (totals){rf_summand_of(model, model->summand, means, x, y),
                    rf_summand_of(model,
                                  norms            ? RF_X_SQUARED
                                  : model->centred ? RF_X
                                                   : RF_Y,
                                  means, x, y),
                    rf_summand_of(model, RF_Y_SQUARED, means, x, y), 1};
}

static void fill_ledger(const rf_model *model, const rf_examined *it, int64_t threads,
                        ledger *into) {
    rf_means means = {0, 0};
    for (int64_t k = 0; model->centred && k < it->count; k++)
        means = (rf_means){means.x + it->x[k] / (double)it->count,
                           means.y + it->y[k] / (double)it->count};
    into->length = threads ? threads : it->count;
    into->next = totals_of(model, means, it->next_x, it->next_y);
    memset(into->running, 0, (size_t)(into->length + 1) * sizeof *into->running);
    for (int64_t k = 0; k < it->count; k++) {
        totals *place = &into->running[1 + (threads ? k & (threads - 1) : k)];
        *place = combine(*place, 1, totals_of(model, means, it->x[k], it->y[k]));
    }
    for (int64_t k = 0; k < into->length; k++)
        into->running[k + 1] = combine(into->running[k + 1], 1, into->running[k]);
    into->means = means;
}

static double finish(const rf_model *model, const ledger *of, totals kept, reach how) {
    const totals all = of->running[of->length], other = how == MAIN_SUM ? all : kept;
    const double count = how == ALL_SUMS ? kept.count : all.count;
    double value = kept.main;
    if (model->divisor == RF_BY_COUNT && model->centred && how != MAIN_SUM) {
        const double move = (kept.second + of->means.x * kept.count) / count - of->means.x;
        value += move * (kept.count * move - 2 * kept.second);
    }
    value /= model->divisor == RF_BY_COUNT     ? count - (double)model->ddof
             : model->divisor == RF_BY_WEIGHTS ? other.second
             : model->divisor == RF_BY_NORMS   ? sqrt(other.second) * sqrt(other.third)
                                               : 1;
    value = model->root ? sqrt(fmax(value, 0)) : model->complement ? 1 - value : value;
    return rf_is_nan(value) ? rf_infinity() : value;
}

/* ---- One hypothesis ---- */

typedef enum fate { LOST, DOUBLED, ALONE, FATES, ONE_TOO_MANY, MOVED_ON } fate;

typedef enum anchor {
    FROM_START, /* `size` terms from `start` on */
    AFTER,      /* all after the first `size` */
    AT_END,     /* the last `size` */
    REMAINDER,  /* those after the last whole block of `size` */
    LAST_BLOCK  /* those of the last block of `size`, whole or not */
} anchor;

typedef struct fault {
    fate fate;
    anchor anchor;
    int64_t start, size;
} fault;

static totals kept_by(const ledger *of, fault it) {
    const int64_t n = of->length;
    const int64_t first = it.anchor == FROM_START ? it.start
                          : it.anchor == AFTER    ? it.size
                          : it.anchor == AT_END
                              ? n - it.size
                              : (n - (it.anchor == LAST_BLOCK)) / it.size * it.size;
    const int64_t end = it.anchor == FROM_START ? first + it.size : n;
    const totals range =
        combine(of->running[rf_min(end, n)], -1, of->running[rf_max(rf_min(first, n), 0)]);
    if (it.fate > FATES)
        return combine(combine(of->running[n], 1, of->next), it.fate == MOVED_ON ? -1 : 0, range);
    return it.fate == ALONE ? range : combine(of->running[n], it.fate == LOST ? -1 : 1, range);
}

static rf_phrase say_range(const search *s, fault it) {
    const char *noun = s->noun;
    const int64_t last = it.start + it.size - 1;
    if (s->threads && it.size == 1)
        return rf_say("the %ss of thread %" PRId64 " of %" PRId64 " that stride", noun, it.start,
                      s->threads);
    if (s->threads)
        return rf_say("the %ss of threads %" PRId64 " to %" PRId64 " of %" PRId64 " that stride",
                      noun, it.start, last, s->threads);
    if (it.anchor == AFTER)
        return rf_say("the %ss after the first %" PRId64, noun, it.size);
    if (it.anchor >= REMAINDER)
        return rf_say(it.anchor == REMAINDER ? "the %ss after the last whole block of %" PRId64
                                             : "the %ss in the last block of %" PRId64,
                      noun, it.size);
    const char *end = it.anchor == AT_END ? "last" : "first";
    if (it.anchor == AT_END || it.start == 0)
        return it.size == 1 ? rf_say("the %s %s", end, noun)
                            : rf_say("the %s %" PRId64 " %ss", end, it.size, noun);
    return it.size == 1 ? rf_say("%s %" PRId64, noun, it.start)
                        : rf_say("%ss %" PRId64 " to %" PRId64, noun, it.start, last);
}

static rf_phrase say_fault(const search *s, fault it) {
    const rf_checker *checker = s->exam->checker;
    const char *part = *checker->part && !s->exam->model->running ? checker->part : "entry";
    if (it.fate > FATES)
        return rf_say(it.fate == MOVED_ON ? "each %s is read one %s too late, and ends in the next"
                                          : "each %s takes in the first %s of the next",
                      part, s->noun);
    if (s->exam->model->running && it.fate == ALONE && it.anchor >= REMAINDER)
        return rf_say("the sum starts again at each block of %" PRId64, it.size);
    const bool one = !s->threads && it.size == 1 && it.anchor != AFTER;
    const bool single = checker->rows * checker->cols == 1;
    return rf_say(
        "%s%s%s%s %s %s", it.fate == ALONE ? "only " : "", say_range(s, it).text,
        single                                 ? ""
        : s->threads || it.anchor >= REMAINDER ? ", in each "
                                               : " of each ",
        single ? "" : rf_say("%s%s", part, s->threads || it.anchor >= REMAINDER ? "," : "").text,
        one ? "is" : "are",
        it.fate == LOST      ? "missing"
        : it.fate == DOUBLED ? "counted twice"
                             : "counted");
}

/* The bits that name a number, if powers of two are the likeliest. */
static double cost_of(int64_t number) {
    const double bits = log2((double)number + 1);
    return number & (number - 1) ? 2 + bits + log2(bits) : 2 * log2(bits + 1);
}

static void try_fault(search *s, fault it) {
    rf_examination *exam = s->exam;
    const rf_model *model = exam->model;
    const int reaches = model->divisor == RF_BY_NOTHING ? 1 : REACHES;
    double predictions[RF_MOST_EXAMINED];
    for (int how = 0; how < reaches; how++) {
        int n = 0;
        for (; n < exam->count; n++) {
            const ledger *of = &s->ledgers[n];
            const bool unknown = it.fate > FATES && rf_is_nan(of->next.main);
            predictions[n] = unknown ? rf_nan() : finish(model, of, kept_by(of, it), (reach)how);
            if (!unknown && !rf_predicts(&exam->entries[n], predictions[n], 2))
                break;
        }
        if (n < exam->count)
            continue;
        const double cost = 2 + how / 2.0 + (it.fate == ALONE) + (it.anchor >= REMAINDER) / 2.0 +
                            cost_of(it.size) + cost_of(it.start) +
                            (s->threads ? 1 + cost_of(s->threads) : 0);
        rf_consider(exam, predictions, 2, cost,
                    it.fate == DOUBLED ? "doubled terms"
                    : it.fate > FATES  ? "shifted terms"
                                       : "lost terms",
                    "%s", say_fault(s, it).text);
    }
}

/* ---- All of them ---- */

static rf_status try_ranges(search *s) {
    const int64_t n = s->ledgers[0].length;
    for (fate what = LOST; what < FATES; what++) {
        for (int64_t size = 1; size < n; size += size < EVERY_PLACE ? 1 : WARP) {
            RF_TRY(rf_progress_poll_at(s->exam->checker->context, size));
            if (s->threads || what != ALONE)
                try_fault(s, (fault){what, FROM_START, 0, size});
            if (s->threads) {
                try_fault(s, (fault){what, FROM_START, size, n - size});
            } else if (what != ALONE) {
                try_fault(s, (fault){what, AT_END, 0, size});
                try_fault(s, (fault){what, AFTER, 0, size});
            }
        }
        for (int64_t size = 1; size < n; size *= 2) {
            for (int64_t start = size; start + size <= rf_min(n, EVERY_PLACE * size); start += size)
                try_fault(s, (fault){what, FROM_START, start, size});
            for (anchor from = REMAINDER; !s->threads && size > 1 && from <= LAST_BLOCK; from++)
                try_fault(s, (fault){what, from, 0, size});
            RF_TRY(rf_progress_poll(s->exam->checker->context));
        }
    }
    if (s->threads)
        return RF_OK;
    try_fault(s, (fault){ALONE, AT_END, 0, 1});
    for (fate what = ONE_TOO_MANY; what <= MOVED_ON; what++)
        try_fault(s, (fault){what, FROM_START, 0, 1});
    return RF_OK;
}

/* ---- Extremes, which have no running totals ---- */

/* The value or index of the extreme among the terms from `first` up to `end` that are the first
 * `width` of a `period`. */
static double choose(const rf_model *model, const rf_examined *it, int64_t first, int64_t end,
                     int64_t period, int64_t width) {
    int64_t best = -1;
    for (int64_t k = first; k < rf_min(end, it->count); k++)
        if (k % period < width &&
            (best < 0 || (model->greatest ? it->x[k] > it->x[best] : it->x[k] < it->x[best])))
            best = k;
    return best < 0 ? rf_infinity() : model->action == RF_LOCATES ? (double)best : it->x[best];
}

static void try_choice(search *s, fault it, int64_t threads) {
    rf_examination *exam = s->exam;
    double predictions[RF_MOST_EXAMINED];
    for (int n = 0; n < exam->count; n++) {
        const rf_examined *entry = &exam->entries[n];
        const int64_t count = entry->count;
        const int64_t end = it.anchor == AFTER       ? it.size
                            : it.anchor == AT_END    ? count - it.size
                            : it.anchor == REMAINDER ? count / it.size * it.size
                                                     : count;
        predictions[n] =
            choose(exam->model, entry, it.anchor == FROM_START && !threads ? it.size : 0, end,
                   threads ? threads : 1, threads ? it.size : 1);
        if (!rf_predicts(entry, predictions[n], 1))
            return;
    }
    s->threads = threads;
    rf_consider(exam, predictions, 1, 2 + cost_of(it.size) + cost_of(threads), "lost terms", "%s",
                say_fault(s, it).text);
}

static rf_status try_choices(search *s) {
    const int64_t n = s->exam->entries[0].count;
    for (int64_t size = 1; size < n; size *= 2) {
        for (anchor from = FROM_START; from <= REMAINDER; from++)
            try_choice(s, (fault){LOST, from, 0, size}, 0);
        for (int64_t threads = 2 * size; threads <= rf_min(n, MOST_THREADS); threads *= 2)
            try_choice(s, (fault){ALONE, FROM_START, 0, size}, threads);
        RF_TRY(rf_progress_poll(s->exam->checker->context));
    }
    return RF_OK;
}

static rf_status try_sums(search *s) {
    const rf_examination *exam = s->exam;
    for (; s->threads <= rf_min(exam->entries[0].count - 1, MOST_THREADS);
         s->threads = rf_max(2 * s->threads, 2)) {
        for (int n = 0; n < exam->count; n++)
            fill_ledger(exam->model, &exam->entries[n], s->threads, &s->ledgers[n]);
        RF_TRY(try_ranges(s));
    }
    return RF_OK;
}

rf_status rf_suspect_terms(rf_examination *exam) {
    const rf_model *model = exam->model;
    const bool adds = model->action == RF_ADDS && !model->greatest;
    search s = {exam,
                .noun = exam->checker->subject.operands.kind == RF_PER_PAIR ? "term" : "element"};
    if (!exam->has_terms || exam->count < 1 || exam->entries[0].count > LONGEST_SEARCHED)
        return RF_OK;
    if (!adds)
        return model->action == RF_ADDS || exam->checker->subject.operands.members
                   ? RF_OK
                   : try_choices(&s);
    int64_t starts[RF_MOST_EXAMINED + 1] = {0};
    for (int n = 0; n < exam->count; n++)
        starts[n + 1] = starts[n] + rf_max(exam->entries[n].count, MOST_THREADS) + 1;
    totals *room = rf_allocate_pages((size_t)starts[exam->count] * sizeof *room);
    if (!room)
        return rf_fail(RF_ERROR_MEMORY, "no memory for the terms of an entry");
    for (int n = 0; n < exam->count; n++)
        s.ledgers[n].running = room + starts[n];
    const rf_status status = try_sums(&s);
    free(room);
    return status;
}
