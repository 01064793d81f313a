/* Context: an rf_context, with the callbacks that reach Python, and what surrounds each call. */
#include "native.h"

/* Of its own device memory, a context keeps this much between calls. It holds the slabs through
 * which host data is streamed, and allocating more takes little time beside filling it. */
static const uint64_t IDLE_BYTES_KEPT = 512 << 20;

/* ---- Callbacks, which start without the GIL ---- */

static bool report_progress(Context *self, double fraction) {
    if (!self->progress || self->progress == Py_None)
        return true;
    self->reported = true;
    PyObject *done = PyObject_CallMethod(self->progress, "advance", "d", fraction);
    Py_XDECREF(done);
    return done != NULL;
}

static int on_progress(void *user, double fraction) {
    Context *self = user;
    if (!self->raised) {
        PyEval_RestoreThread(self->thread);
        self->raised = PyErr_CheckSignals() != 0 || !report_progress(self, fraction);
        self->thread = PyEval_SaveThread();
    }
    return self->raised;
}

static void drop_returned_loans(Context *self) {
    for (loan **link = &self->loans; *link;) {
        loan *each = *link;
        if (each->returned) {
            *link = each->next;
            Py_DECREF(each->owner);
            free(each);
        } else {
            link = &each->next;
        }
    }
}

/* The lender answers with an owner and an address, or with None if it has no memory. */
static void *borrow(Context *self, size_t bytes) {
    loan made = {.next = self->loans};
    PyObject *answer = PyObject_CallFunction(self->allocate, "n", (Py_ssize_t)bytes);
    if (answer && answer != Py_None &&
        PyArg_ParseTuple(answer, "OO&", &made.owner, to_address, &made.address)) {
        loan *kept = malloc(sizeof *kept);
        if (kept) {
            Py_INCREF(made.owner);
            *(self->loans = kept) = made;
        } else {
            made.address = NULL;
        }
    }
    Py_XDECREF(answer);
    self->raised = PyErr_Occurred() != NULL;
    return made.address;
}

static void *allocate(void *user, size_t bytes, void *Py_UNUSED(stream)) {
    Context *self = user;
    if (self->raised)
        return NULL;
    PyEval_RestoreThread(self->thread);
    drop_returned_loans(self);
    void *address = borrow(self, bytes);
    self->thread = PyEval_SaveThread();
    return address;
}

/* The owner is dropped when the GIL is next held, so that this need not wait for it. */
static void deallocate(void *user, void *memory, size_t Py_UNUSED(bytes), void *Py_UNUSED(stream)) {
    for (loan *each = ((Context *)user)->loans; each; each = each->next)
        each->returned |= each->address == memory;
}

/* ---- Calls ---- */

static bool follow_current_stream(Context *self) {
    void *stream;
    PyObject *handle = PyObject_CallNoArgs(self->stream);
    const bool found = handle && to_address(handle, &stream);
    Py_XDECREF(handle);
    return found && rf_set_stream(self->handle, stream) == RF_OK;
}

/* Kernels are loaded into memory from the driver, all of which may lie idle in the lender's cache.
 */
static bool reclaim(Context *self) {
    PyObject *done = PyObject_CallMethod(self->lender, "reclaim", NULL);
    Py_XDECREF(done);
    return done != NULL;
}

/* An exception that ended the call, such as KeyboardInterrupt, comes before one from this. */
static void end_progress(Context *self) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *done = PyObject_CallMethod(self->progress, "close", NULL);
    Py_XDECREF(done);
    if (type)
        PyErr_Restore(type, value, traceback);
    self->raised |= !done;
    self->reported = false;
}

static void end_attempt(call *c) {
    Context *self = c->context;
    const rf_status waited = self->waits ? rf_synchronize(self->handle) : RF_OK;
    const rf_status trimmed = self->lender ? RF_OK : rf_trim(self->handle, IDLE_BYTES_KEPT);
    c->status = c->status ? c->status : waited ? waited : trimmed;
    PyEval_RestoreThread(self->thread);
    drop_returned_loans(self);
    if (self->reported)
        end_progress(self);
    self->busy = false;
}

bool attempt(call *c) {
    Context *self = c->context;
    if (c->attempts == 0) {
        self->raised = self->lender && !follow_current_stream(self);
    } else {
        end_attempt(c);
        if (c->attempts > 1 || c->status != RF_ERROR_MEMORY || !self->lender || self->raised)
            return false;
        self->raised = !reclaim(self);
    }
    if (self->raised)
        return false;
    c->attempts++;
    self->busy = true;
    self->thread = PyEval_SaveThread();
    return true;
}

bool succeeded(const call *c) {
    if (!c->context->raised && c->status != RF_OK)
        raise_status(c->status);
    return !c->context->raised && c->status == RF_OK;
}

PyObject *outcome(const call *c) {
    return succeeded(c) ? Py_NewRef(Py_None) : NULL;
}

/* ---- The type ---- */

static PyObject *context_new(PyTypeObject *type, PyObject *arguments,
                             PyObject *Py_UNUSED(keywords)) {
    rf_config config = {0};
    PyObject *lender;
    int waits;
    if (!PyArg_ParseTuple(arguments, "iiiKzOp", &config.device, &config.ordinal, &config.threads,
                          &config.memory, &config.isa, &lender, &waits))
        return NULL;
    Context *self = (Context *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    const rf_allocator allocator = {.allocate = allocate, .deallocate = deallocate, .user = self};
    if (lender != Py_None) {
        self->lender = Py_NewRef(lender);
        self->stream = PyObject_GetAttrString(lender, "stream");
        self->allocate = self->stream ? PyObject_GetAttrString(lender, "allocate") : NULL;
        if (!self->allocate) {
            Py_DECREF(self);
            return NULL;
        }
        config.allocator = &allocator;
    }
    self->waits = (char)waits;
    PyThreadState *thread = PyEval_SaveThread();
    rf_status status = rf_create(&config, &self->handle);
    PyEval_RestoreThread(thread);
    if (status == RF_OK)
        status = rf_set_progress(self->handle, on_progress, self);
    if (status == RF_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return raise_status(status);
}

/* It is busy only in a forked child, where the thread that was using it has gone and left it half
 * changed. */
static void context_dealloc(Context *self) {
    if (!self->busy) {
        rf_base_destroy(self->prepared);
        Py_XDECREF((PyObject *)self->prepared_rows);
        rf_destroy(self->handle);
        drop_returned_loans(self);
    }
    Py_XDECREF(self->claim);
    Py_XDECREF(self->progress);
    Py_XDECREF(self->lender);
    Py_XDECREF(self->stream);
    Py_XDECREF(self->allocate);
    free_object(self);
}

static PyMemberDef members[] = {{"busy", T_BOOL, offsetof(Context, busy), READONLY, NULL},
                                {"claim", T_OBJECT, offsetof(Context, claim), 0, NULL},
                                {"progress", T_OBJECT, offsetof(Context, progress), 0, NULL},
                                {0}};

static PyType_Slot slots[] = {{Py_tp_new, context_new},
                              {Py_tp_dealloc, context_dealloc},
                              {Py_tp_members, members},
                              {Py_tp_methods, context_methods},
                              {0}};

PyType_Spec context_spec = {"rowfold._native.Context", sizeof(Context), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

PyObject *context_release(PyObject *object, PyObject *Py_UNUSED(unused)) {
    Context *self = (Context *)object;
    if (self->busy)
        Py_RETURN_NONE;
    rf_base_destroy(self->prepared);
    self->prepared = NULL;
    Py_CLEAR(self->prepared_rows);
    drop_returned_loans(self);
    const rf_status status = self->lender ? RF_OK : rf_trim(self->handle, 0);
    return status == RF_OK ? Py_NewRef(Py_None) : raise_status(status);
}
