/* Runs every test, or those whose names contain the argument. */
#include <dlfcn.h>
#include <stdio.h>

#include "harness.h"

enum { SKIPPED = 77, MOST_HELD = 4096 };

struct caller_driver cu;

typedef enum kind { CONTEXT, HOST, DEVICE } kind;
static struct {
    kind kind;
    void *pointer;
} held[MOST_HELD];
static _Atomic int held_count;

void fail(const char *file, int line, const char *claim) {
    printf("%s:%d: not so: %s\nlatest message: %s\n", file, line, claim, rf_message());
    fflush(stdout);
    _Exit(1);
}

static void *hold(kind what, void *pointer) {
    const int place = held_count++;
    EXPECT(pointer && place < MOST_HELD);
    held[place].kind = what;
    return held[place].pointer = pointer;
}

static void free_held(void) {
    for (; held_count > 0; held_count--) {
        void *pointer = held[held_count - 1].pointer;
        if (held[held_count - 1].kind == CONTEXT)
            rf_destroy(pointer);
        else if (held[held_count - 1].kind == DEVICE)
            OK(RF_CU(cuMemFree, rf_address(pointer)));
        else
            free(pointer);
    }
}

rf_context *new_context(rf_device device, uint64_t memory) {
    rf_context *context;
    OK(rf_create(&(rf_config){.device = device, .threads = 3, .memory = memory}, &context));
    return hold(CONTEXT, context);
}

void *on_host(size_t bytes) {
    return hold(HOST, calloc(bytes ? bytes : 1, 1));
}

static void *hold_on_device(CUdeviceptr address) {
    void *device;
    memcpy(&device, &address, sizeof device);
    return hold(DEVICE, device);
}

void *on_device(const void *host, size_t bytes) {
    CUdeviceptr address;
    OK(RF_CU(cuMemAlloc, &address, bytes ? bytes : 1));
    if (host && bytes)
        OK(cu.cuMemcpyHtoD(address, host, bytes) || rf_cu.cuStreamSynchronize(NULL));
    return hold_on_device(address);
}

void *copy_back(const void *device, size_t bytes) {
    void *host = on_host(bytes);
    OK(cu.cuMemcpyDtoH(host, rf_address(device), bytes));
    return host;
}

void fill_gpu(size_t spare) {
    size_t unused, total;
    CUdeviceptr kept, address;
    OK(RF_CU(cuMemAlloc, &kept, spare));
    OK(RF_CU(cuMemGetInfo, &unused, &total));
    for (size_t bytes = unused; bytes > spare / 64; bytes /= 2)
        while (rf_cu.cuMemAlloc(&address, bytes) == CUDA_SUCCESS)
            hold_on_device(address);
    OK(RF_CU(cuMemFree, kept));
}

static uint32_t random_word(void) {
    static _Thread_local uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

float *random_floats(int64_t count) {
    float *values = on_host((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(int32_t)random_word() / (float)(1U << (20 + random_word() % 12));
    return values;
}

rf_matrix random_csr(int64_t rows, int64_t cols, rf_storage storage) {
    void *offsets = on_host((size_t)(rows + 1) * 8), *columns = on_host((size_t)(rows * cols) * 8);
    int64_t entries = 0;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t col = 0; col < cols; col++)
            if (random_word() % 8 == 0)
                rf_set_index(columns, storage, entries++, col);
        rf_set_index(offsets, storage, row + 1, entries);
    }
    return rf_csr(random_floats(entries), RF_F32, rows, cols, storage, offsets, columns, entries);
}

rf_matrix csr_on_device(const rf_matrix *x) {
    const size_t index = (size_t)rf_index_size(x->storage), entries = (size_t)x->entries;
    rf_matrix copy = rf_on_device(*x);
    copy.data = on_device(x->data, entries * sizeof(float));
    copy.row_offsets = on_device(x->row_offsets, (size_t)(x->rows + 1) * index);
    copy.col_indices = on_device(x->col_indices, entries * index);
    return copy;
}

static void find_functions(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
#define QUOTED(name) #name
#define FIND(name) *(void **)&cu.name = dlsym(driver, QUOTED(name));
    CALLER_FUNCTIONS(FIND)
    cu.simulated = dlsym(driver, "simulator_fail") != NULL;
}

int main(int argc, char **argv) {
#define ENTRY(name) {#name, name},
    static const struct {
        const char *name;
        void (*run)(void);
    } tests[] = {TESTS(ENTRY)};
    rf_context *first;
    const rf_status status = rf_create(&(rf_config){.device = RF_CUDA}, &first);
    if (status) {
        printf("%s\n", rf_message());
        return status == RF_ERROR_UNAVAILABLE ? SKIPPED : 1;
    }
    find_functions();
    OK(rf_cuda_enter(first));
    /* Entering has relaxed the rules for captures, which must hold the library to account. */
    OK(RF_CU(cuThreadExchangeStreamCaptureMode,
             &(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_GLOBAL}));
    for (size_t t = 0; t < sizeof tests / sizeof *tests; t++)
        if (argc < 2 || strstr(tests[t].name, argv[1])) {
            printf("%s\n", tests[t].name);
            fflush(stdout);
            tests[t].run();
            free_held();
        }
    rf_cuda_leave(first);
    rf_destroy(first);
    return 0;
}
