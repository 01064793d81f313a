#include "core/nest.h"

#include <stdlib.h>

enum { LINE_BYTES = 64 };

/* Axes that number all the elements in row-major order. They are used up from the last. */
typedef struct axis_stack {
    int count;
    rf_axis axes[RF_MOST_AXES];
} axis_stack;

static void push(axis_stack *stack, rf_axis axis) {
    if (axis.length == 1)
        return;
    if (stack->count > 0 && stack->axes[stack->count - 1].stride == axis.length * axis.stride)
        axis.length *= stack->axes[--stack->count].length;
    stack->axes[stack->count++] = axis;
}

static void push_side(axis_stack *stack, const rf_axis *axes, int count, rf_axis whole) {
    if (count <= 1)
        push(stack, whole);
    for (int a = 0; count > 1 && a < count; a++)
        push(stack, axes[a]);
}

static void list_axes(const rf_unfolding *x, axis_stack *stack) {
    const rf_matrix *matrix = &x->matrix;
    push_side(stack, x->axes, x->row_axes, (rf_axis){matrix->rows, matrix->row_stride});
    push_side(stack, x->axes + x->row_axes, x->col_axes,
              (rf_axis){matrix->cols, matrix->col_stride});
}

/* Takes loops of `length` steps in all off both stacks, innermost first. Gives how many, or -1 if
 * the axes do not divide so. */
static int take_loops(axis_stack stacks[2], int64_t length, rf_loop *loops) {
    int count = 0;
    for (int64_t place = 1; length > 1; count++) {
        rf_axis *last[] = {&stacks[0].axes[stacks[0].count - 1],
                           &stacks[1].axes[stacks[1].count - 1]};
        const int64_t steps = rf_min(length, rf_min(last[0]->length, last[1]->length));
        if (steps < 2 || length % steps || last[0]->length % steps || last[1]->length % steps)
            return -1;
        loops[count] = (rf_loop){steps, {last[0]->stride, last[1]->stride}, place};
        for (int k = 0; k < 2; k++) {
            *last[k] = (rf_axis){last[k]->length / steps, last[k]->stride * steps};
            stacks[k].count -= last[k]->length == 1;
        }
        length /= steps;
        place *= steps;
    }
    return count;
}

/* A broadcast axis reads nothing new, so it counts as the outermost. */
static int64_t distance_of(const rf_loop *loop) {
    return loop->stride[0] ? llabs(loop->stride[0]) : INT64_MAX;
}

/* Innermost first. True if any loop moved. */
static bool sort_loops(rf_loop *loops, int count) {
    bool moved = false;
    for (int a = 1; a < count; a++)
        for (int b = a; b > 0 && distance_of(&loops[b - 1]) > distance_of(&loops[b]); b--) {
            const rf_loop inner = loops[b];
            loops[b] = loops[b - 1];
            loops[b - 1] = inner;
            moved = true;
        }
    return moved;
}

/* Writes the loops outermost first, joining the neighbours that one can serve. Gives how many. */
static int join_loops(const rf_loop *loops, int count, rf_loop *out) {
    int joined = 0;
    while (count-- > 0) {
        rf_loop loop = loops[count];
        const rf_loop *outer = &out[rf_max(joined - 1, 0)];
        if (joined > 0 && outer->stride[0] == loop.length * loop.stride[0] &&
            outer->stride[1] == loop.length * loop.stride[1] &&
            outer->place == loop.length * loop.place)
            loop.length *= out[--joined].length;
        out[joined++] = loop;
    }
    return joined;
}

bool rf_find_nest(const rf_unfolding *x, const rf_unfolding *weights, const rf_segments *segments,
                  rf_element_order order, rf_nest *nest) {
    if (rf_is_sparse(&x->matrix) || segments->offsets || segments->total == 0 ||
        segments->count * segments->length != segments->total)
        return false;
    axis_stack stacks[2] = {0};
    list_axes(x, &stacks[0]);
    if (weights)
        list_axes(weights, &stacks[1]);
    else
        push(&stacks[1], (rf_axis){x->matrix.rows * x->matrix.cols, 0});

    rf_loop inner[RF_MOST_AXES], outer[RF_MOST_AXES];
    const int reduced = take_loops(stacks, segments->length, inner);
    const int kept = reduced < 0 ? -1 : take_loops(stacks, segments->count, outer);
    if (kept < 0)
        return false;
    for (int a = 0; order == RF_ANY_ORDER && a < reduced; a++)
        inner[a].place = 0;
    (void)sort_loops(outer, kept);
    nest->permuted = order != RF_INDEX_ORDER && sort_loops(inner, reduced);
    nest->kept = join_loops(outer, kept, nest->loops);
    nest->reduced = join_loops(inner, reduced, nest->loops + nest->kept);
    return true;
}

/* A segment's runs that are shorter than a cache line share it with those of other segments. */
int64_t rf_side_by_side(const rf_nest *nest, int64_t size) {
    const rf_loop *run = nest->loops + nest->kept + nest->reduced;
    int64_t step = INT64_MAX, width = 1;
    if (nest->reduced > 0) {
        step = distance_of(--run);
        if (nest->reduced > 1 && step < LINE_BYTES && run->length < LINE_BYTES / (step * size))
            step = rf_max(step, distance_of(run - 1));
    }
    for (int a = nest->kept - 1; a >= 0 && distance_of(&nest->loops[a]) < step; a--)
        width *= nest->loops[a].length;
    return width;
}
