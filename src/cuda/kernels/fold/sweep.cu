/* The kernels of the walker in sweep.cuh. */
#include "cuda/kernels/fold/sweep.cuh"

template <typename State>
constexpr int BLOCKS = RF_SWEEP_BLOCKS(TYPE_OF<typename State::Element> == RF_F64, State::SUMS);

RF_REDUCTION_STATES(RF_WALKER_KERNELS, sweep, RF_SWEEP_THREADS, BLOCKS, rf_sweep_arguments)
RF_METRIC_STATES(RF_WALKER_KERNELS, sweep, RF_SWEEP_THREADS, BLOCKS, rf_sweep_arguments)
