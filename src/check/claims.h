/* A list of neighbours or matches differs from the right one only by rounding if each pair in which
 * they differ could have had a value that puts it where it is. Those values are claims, and are
 * judged as the entries of `paired` would be. */
#ifndef RF_CHECK_CLAIMS_H
#define RF_CHECK_CLAIMS_H

#include "check/checker.h"

typedef enum rf_claim_kind {
    RF_HAS_VALUE,     /* the list gives the pair this value */
    RF_HAS_RANK,      /* it stands where a pair of this value should. Both may have erred */
    RF_PASSES_CUTOFF, /* the value is the cut-off */
    RF_FAILS_CUTOFF
} rf_claim_kind;

typedef struct rf_pair_claim {
    rf_claim_kind kind;
    int64_t entry, i, j;
    double value;
    double exact; /* set when it is judged */
} rf_pair_claim;

typedef struct rf_claim_list {
    rf_checker *checker;
    rf_pairs_job job; /* its filters, and any CSR, are on the host */
    rf_type type;     /* of the values that were found */
    rf_diagnosis *diagnosis;
    rf_pair_claim *claims;
    int64_t count, room;
    rf_phrase fault; /* what is said of the first entry that earns the verdict */
} rf_claim_list;

/* Checks the search's arguments. */
rf_status rf_open_claims(rf_checker *checker, const rf_claim *claim, rf_diagnosis *diagnosis,
                         rf_claim_list *list);
void rf_close_claims(const rf_claim_list *list);

/* Brings a column of the caller's list to the host. It must have `count` items, unless that is -1.
 */
rf_status rf_fetch_column(rf_checker *checker, const rf_matrix *column, const char *name,
                          int64_t count, rf_matrix *host);

rf_status rf_add_claim(rf_claim_list *list, rf_pair_claim claim);

/* Notes a verdict on an entry, which no claim needs to be judged for. */
void rf_note_entry(rf_claim_list *list, rf_verdict verdict, int64_t entry, rf_phrase words);

rf_status rf_judge_claims(rf_claim_list *list);

/* Ends the text with any explanation, and the verdict. */
void rf_word_list(const rf_claim_list *list);

#endif
