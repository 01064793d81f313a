/* The memory of a run. */
#include "run.h"

#include <stdlib.h>

/* The memory follows the header, which is as long as the widest vector's alignment. */
typedef struct cli_block {
    _Alignas(64) struct cli_block *next;
} cli_block;

void *cli_allocate(cli_run *run, int64_t count, int64_t size, const char *purpose) {
    size_t bytes;
    void *memory = NULL;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX ||
        posix_memalign(&memory, sizeof(cli_block), sizeof(cli_block) + bytes) != 0) {
        rf_set_message("no memory for %s (%.0f bytes)", purpose, (double)count * (double)size);
        return NULL;
    }
    cli_block *block = memory;
    block->next = run->blocks;
    run->blocks = block;
    return block + 1;
}

static void free_operand(cli_operand *operand) {
    rf_input_free(&operand->input);
    rf_names_free(&operand->labels);
}

void cli_free_run(cli_run *run) {
    rf_output_abandon(run->output);
    rf_output_abandon(run->centres);
    rf_base_destroy(run->base);
    run->engine->destroy(run->context);
    free_operand(&run->a);
    free_operand(&run->b);
    rf_input_free(&run->found);
    rf_input_free(&run->second_input);
    for (int k = 0; k < run->key_files; k++)
        rf_names_free(&run->key_lines[k]);
    free(run->found_indices);
    free(run->offsets);
    for (cli_block *block = run->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
}
