#include "communicator.h"

#include <mpi.h>
#include <sched.h>
#include <stdio.h>

enum { ROOT = 0, LARGEST_MESSAGE = 1 << 30 };

struct communicator communicator;

static void count_core_sharers(MPI_Comm node) {
    int ranks;
    cpu_set_t mine, theirs;
    MPI_Comm_size(node, &ranks);
    if (sched_getaffinity(0, sizeof mine, &mine) != 0)
        memset(&mine, 0xff, sizeof mine);
    for (int rank = 0; rank < ranks; rank++) {
        theirs = mine;
        MPI_Bcast(&theirs, sizeof theirs, MPI_BYTE, rank, node);
        CPU_AND(&theirs, &theirs, &mine);
        communicator.core_sharers += CPU_COUNT(&theirs) > 0;
    }
}

void communicator_join(int *argc, char ***argv) {
    int provided;
    MPI_Comm node;
    MPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &communicator.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &communicator.size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &communicator.rank_on_node);
    count_core_sharers(node);
    MPI_Comm_free(&node);
}

/* ---- Staying in step ---- */

/* What a rank contributes when it agrees or leaves. All ranks get the minimum of each field. */
typedef struct vote {
    int64_t failed_rank; /* communicator.size if there is none */
    int64_t has_left, root_stays;
    int64_t call, call_inverted; /* the least and the most, which agree if all do */
} vote;

/* The failure that ended the current command, once all ranks have heard of it. */
static rf_status known_failure;

static rf_status broadcast_failure(int rank, rf_status status) {
    struct {
        rf_status status;
        char message[2048];
    } report = {status, ""};
    (void)snprintf(report.message, sizeof report.message, "%s", rf_message());
    MPI_Bcast(&report, sizeof report, MPI_BYTE, rank, MPI_COMM_WORLD);
    known_failure = report.status;
    return rank == ROOT ? rf_fail(report.status, "%s", report.message)
                        : rf_fail(report.status, "rank %d: %s", rank, report.message);
}

static rf_status poll_ranks(rf_status status, bool leaving, int64_t call, vote *all) {
    *all = (vote){.failed_rank = status ? communicator.rank : communicator.size,
                  .has_left = leaving,
                  .root_stays = !(leaving && communicator.rank == ROOT),
                  .call = call,
                  .call_inverted = ~call};
    MPI_Allreduce(MPI_IN_PLACE, all, sizeof *all / sizeof(int64_t), MPI_INT64_T, MPI_MIN,
                  MPI_COMM_WORLD);
    return all->failed_rank < communicator.size ? broadcast_failure((int)all->failed_rank, status)
                                                : RF_OK;
}

static rf_status agree_on(rf_status status, int64_t call) {
    vote all;
    RF_TRY(poll_ranks(status, false, call, &all));
    if (!all.root_stays)
        return rf_cancelled();
    if (all.call != ~all.call_inverted)
        return rf_fail(RF_ERROR_DATA, "the ranks disagree about the job: each needs the same "
                                      "arguments, and its own way to the same files");
    return RF_OK;
}

rf_status communicator_agree(rf_status status) {
    return agree_on(status, 0);
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    return (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15U;
}

static uint64_t mix_shape(uint64_t hash, const rf_matrix *x) {
    const int64_t facts[] = {x->type, x->storage, x->rows, x->cols, x->entries, x->row_stride};
    for (size_t k = 0; k < sizeof facts / sizeof *facts; k++)
        hash = mix(hash, (uint64_t)facts[k]);
    return hash;
}

rf_status communicator_begin(const rf_matrix *a, const rf_matrix *b, const double *numbers,
                             size_t count) {
    uint64_t hash = mix_shape(count, a);
    if (b)
        hash = mix_shape(hash, b);
    for (size_t k = 0; k < count; k++)
        hash = mix(hash, rf_bits(numbers[k]));
    return agree_on(RF_OK, (int64_t)hash);
}

/* Ranks that are still at work learn of this at their next agreement, and then leave too. */
rf_status communicator_leave(rf_status status) {
    vote all;
    do
        (void)poll_ranks(known_failure ? RF_OK : status, true, -1, &all);
    while (!all.has_left);
    status = known_failure;
    known_failure = RF_OK;
    return status;
}

void communicator_free(void) {
    MPI_Finalize();
}

/* ---- Numbers and arrays ---- */

static int64_t combine(int64_t value, MPI_Op op) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, op, MPI_COMM_WORLD);
    return value;
}

int64_t communicator_least(int64_t value) {
    return combine(value, MPI_MIN);
}

int64_t communicator_total(int64_t value) {
    return combine(value, MPI_SUM);
}

interval part_of(interval whole, int rank) {
    const int64_t each = whole.count / communicator.size, extra = whole.count % communicator.size;
    return (interval){whole.first + rank * each + rf_min(rank, extra), each + (rank < extra)};
}

/* Called on `rank` and on the root. MPI counts in int, so a long run goes in pieces. */
static void pass_to_root(int rank, void *array, int64_t first, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += LARGEST_MESSAGE) {
        char *piece = (char *)array + first + done;
        const int length = (int)rf_min(bytes - done, LARGEST_MESSAGE);
        if (communicator.rank == ROOT)
            MPI_Recv(piece, length, MPI_BYTE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(piece, length, MPI_BYTE, ROOT, 0, MPI_COMM_WORLD);
    }
}

void communicator_collect(void *array, interval mine, int64_t item_bytes) {
    for (int rank = 1; rank < communicator.size; rank++)
        if (communicator.rank == ROOT || communicator.rank == rank) {
            pass_to_root(rank, &mine, 0, sizeof mine);
            pass_to_root(rank, array, mine.first * item_bytes, mine.count * item_bytes);
        }
}

void communicator_broadcast(void *array, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += LARGEST_MESSAGE)
        MPI_Bcast((char *)array + done, (int)rf_min(bytes - done, LARGEST_MESSAGE), MPI_BYTE, ROOT,
                  MPI_COMM_WORLD);
}

void communicator_append(void *array, int64_t count, int64_t item_bytes, int64_t *ends) {
    MPI_Gather(&count, 1, MPI_INT64_T, ends, 1, MPI_INT64_T, ROOT, MPI_COMM_WORLD);
    if (communicator.rank != ROOT) {
        pass_to_root(communicator.rank, array, 0, count * item_bytes);
        return;
    }
    for (int rank = 1; rank < communicator.size; rank++) {
        pass_to_root(rank, array, ends[rank - 1] * item_bytes, ends[rank] * item_bytes);
        ends[rank] += ends[rank - 1];
    }
}

/* An MPI operation takes no argument of the caller's. */
static struct {
    merge_fn merge;
    const void *setting;
    int64_t item_bytes;
} merging;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature */
static void merge_items(void *from, void *into, int *count, MPI_Datatype *datatype) {
    (void)datatype;
    for (int64_t at = 0; at < *count * merging.item_bytes; at += merging.item_bytes)
        merging.merge((char *)into + at, (const char *)from + at, merging.setting);
}

void communicator_merge(void *array, int count, int64_t item_bytes, merge_fn merge,
                        const void *setting) {
    MPI_Datatype item;
    MPI_Op op;
    merging.merge = merge;
    merging.setting = setting;
    merging.item_bytes = item_bytes;
    MPI_Type_contiguous((int)(item_bytes / (int64_t)sizeof(int64_t)), MPI_INT64_T, &item);
    MPI_Type_commit(&item);
    MPI_Op_create(merge_items, 1, &op);
    MPI_Reduce(communicator.rank == ROOT ? MPI_IN_PLACE : array,
               communicator.rank == ROOT ? array : NULL, count, item, op, ROOT, MPI_COMM_WORLD);
    MPI_Op_free(&op);
    MPI_Type_free(&item);
}
