/* Users and files name a metric on packed bits by its plain name and a flag. */
#include <string.h>

#include "io/io.h"

static const char PREFIX[] = "packed_";

const char *rf_plain_metric_name(rf_metric metric) {
    const char *name = rf_metric_name(metric);
    return name && strncmp(name, PREFIX, strlen(PREFIX)) == 0 ? name + strlen(PREFIX) : name;
}

bool rf_is_packed_metric(rf_metric metric) {
    return rf_plain_metric_name(metric) != rf_metric_name(metric);
}

bool rf_find_metric(const char *name, bool packed, rf_metric *metric) {
    for (rf_metric each = 0; rf_metric_name(each); each++)
        if (rf_is_packed_metric(each) == packed && strcmp(rf_plain_metric_name(each), name) == 0) {
            *metric = each;
            return true;
        }
    return false;
}
