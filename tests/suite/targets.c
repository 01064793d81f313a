/* The contexts under test. */
#include "core/context.h"
#include "suite.h"

enum { MOST_TARGETS = 8, TIGHT_MEMORY = 16 << 20 };

_Thread_local target reference, targets[MOST_TARGETS];
_Thread_local int target_count;
const char *forced_engine;

static void open_target(target *to, const char *name, rf_config config, rf_space space) {
    *to = (target){.config = config, .space = space};
    (void)snprintf(to->name, sizeof to->name, "%s%s", name, config.memory ? ", little memory" : "");
    if (rf_create(&config, &to->context) != RF_OK)
        give_up(rf_message());
    to->context->forced_engine = forced_engine;
}

static void add_target(const char *name, rf_config config, rf_space space) {
    open_target(&targets[target_count++], name, config, space);
}

void open_targets(bool cuda, const char *isa, int threads) {
    open_target(&reference, "exact",
                (rf_config){.device = RF_CPU, .threads = threads, .isa = "exact"}, RF_HOST);
    if (cuda) {
        add_target("cuda, device data", (rf_config){.device = RF_CUDA}, RF_DEVICE);
        add_target("cuda, host data",
                   (rf_config){.device = RF_CUDA, .threads = 2, .memory = TIGHT_MEMORY}, RF_HOST);
        return;
    }
    /* The last path is the reference itself. */
    for (int index = 0; rf_cpu_path(index + 1); index++)
        if (!isa || strcmp(isa, rf_cpu_path(index)) == 0)
            add_target(
                rf_cpu_path(index),
                (rf_config){.device = RF_CPU, .threads = 3 - index % 2, .isa = rf_cpu_path(index)},
                RF_HOST);
    if (target_count == 0)
        give_up("this machine has no such CPU path");
    const char *first = targets[0].config.isa;
    add_target(
        first,
        (rf_config){.device = RF_CPU, .threads = 1, .memory = TIGHT_MEMORY / 4, .isa = first},
        RF_HOST);
}

void close_targets(void) {
    rf_destroy(reference.context);
    for (int t = 0; t < target_count; t++)
        rf_destroy(targets[t].context);
}
