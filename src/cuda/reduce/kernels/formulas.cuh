/* The formulas: which sums each keeps, and what an element or a pair adds to them. */
#ifndef RF_CUDA_REDUCE_KERNELS_FORMULAS_CUH
#define RF_CUDA_REDUCE_KERNELS_FORMULAS_CUH

#include "cuda/reduce/kernels/arguments.h"
#include "cuda/reduce/kernels/sums.cuh"

template <int COUNT, bool TWO, rf_formula PLAIN, rf_formula OTHER = PLAIN> struct Formula {
    static constexpr int SUMS = COUNT;
    static constexpr bool PAIRED = TWO, PIVOTS = PLAIN == RF_FORMULA_VAR;

    /* task.formula, in a form that shows the compiler which finishers to leave out. */
    RF_METHOD static rf_formula of(const rf_fold_task &task) {
        return task.formula == OTHER ? OTHER : PLAIN;
    }
};

struct TotalFormula : Formula<1, false, RF_FORMULA_SUM, RF_FORMULA_MEAN> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double) {
        sum[0].add(x);
    }
};

struct SquaresFormula : Formula<1, false, RF_FORMULA_NORM> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double) {
        sum[0].add_square(x);
    }
};

/* f32 data is taken relative to the pivot, or an offset in it would cancel the 29 spare bits. f64
 * has 53 to spare, and no time for the exact difference. */
struct MomentsFormula : Formula<2, false, RF_FORMULA_VAR, RF_FORMULA_STD> {
    RF_METHOD static void add(Bracket *sum, double x, double pivot) {
        const Bracket gap = Bracket::difference(x, pivot);
        sum[0].merge(gap);
        sum[1].add_square(gap.down); /* see Sums::sealed */
    }

    RF_METHOD static void add(DoubleWord *sum, double x, double) {
        sum[0].add(x);
        sum[1].add_square(x);
    }
};

struct DotFormula : Formula<1, true, RF_FORMULA_DOT> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double y) {
        sum[0].add_product(x, y);
    }
};

struct CosineFormula : Formula<3, true, RF_FORMULA_COSINE> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double y) {
        sum[0].add_product(x, y);
        sum[1].add_square(x);
        sum[2].add_square(y);
    }
};

struct DistanceFormula : Formula<1, true, RF_FORMULA_SQEUCLIDEAN, RF_FORMULA_EUCLIDEAN> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double y) {
        sum[0].add_gap(x, y);
    }
};

#endif
