/* While a context has a claim, its calls check that in place of computing a result. */
#include "native.h"

PyObject *check_claim(Context *self, const rf_operation *operation) {
    rf_claim claim = {0};
    rf_check_options options = {0};
    PyObject *receive;
    if (!PyArg_ParseTuple(self->claim, "O&O&O&iiiO&O", to_matrix, &claim.values, to_matrix,
                          &claim.indices, to_matrix, &claim.rows, &options.accumulate,
                          &options.products, &options.order, to_address, &options.map, &receive))
        return NULL;
    rf_diagnosis it = {0};
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_check(self->handle, operation, &claim, &options, &it);
    if (!succeeded(&c))
        return NULL;
    const rf_report *report = &it.report;
    const rf_difference *first = &report->first;
    return PyObject_CallFunction(receive, "isssLLdd(Ldddd)", report->verdict, it.cause,
                                 it.explanation, it.text, report->entries, report->equal,
                                 it.missable, it.recall, first->entry, first->expected,
                                 first->found, first->ulps, first->bound);
}
