/* Keys that differ only in how they were typed. They may be meant to differ, so they stay apart,
 * and the user is told. */
#include <ctype.h>
#include <iconv.h>
#include <locale.h>
#include <search.h>
#include <string.h>

#include "run.h"

enum { PLAIN_BYTES = 64, MOST_KEYS = 1 << 18 };

/* A number in its usual spelling; else the key in small ASCII letters, with no stop at its end.
 * False if it has no such form. */
static bool make_plain(iconv_t to_ascii, char *key, char plain[PLAIN_BYTES]) {
    double number;
    if (rf_parse_number(key, &number) && fabs(number) < 0x1p53)
        return rf_format_number(number, RF_F64, plain) > 0;
    char *end = plain;
    size_t left = strlen(key), room = PLAIN_BYTES - 1;
    if (iconv(to_ascii, &key, &left, &end, &room) == (size_t)-1)
        return false;
    end -= end > plain && end[-1] == '.';
    *end = '\0';
    for (char *at = plain; at < end; at++)
        *at = (char)tolower((unsigned char)*at);
    return !strchr(plain, '?');
}

static void warn_of_first_pair(const rf_names *keys, iconv_t to_ascii, char *room) {
    struct hsearch_data table = {0};
    ENTRY *found = NULL;
    const bool made = hcreate_r(2 * (size_t)keys->count, &table);
    for (int64_t k = 0; made && k < keys->count; k++, room += PLAIN_BYTES)
        if (make_plain(to_ascii, keys->name[k], room) &&
            hsearch_r((ENTRY){room, keys->name[k]}, ENTER, &found, &table) && found->key != room) {
            cli_say(CLI_WARNING,
                    "the keys '%.100s' and '%.100s' are spelt differently, so they count as two",
                    (const char *)found->data, keys->name[k]);
            break;
        }
    hdestroy_r(&table);
}

/* More keys than a person could have typed are not looked at. */
rf_status cli_warn_of_lookalikes(cli_run *run, const rf_names *keys) {
    if (keys->count < 2 || keys->count > MOST_KEYS || keys->fault)
        return RF_OK;
    char *room = cli_allocate(run, keys->count, PLAIN_BYTES, "the keys");
    const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), usual = uselocale(unicode);
    iconv_t to_ascii = iconv_open("ASCII//TRANSLIT", "UTF-8");
    if ((intptr_t)to_ascii != -1) {
        if (room)
            warn_of_first_pair(keys, to_ascii, room);
        (void)iconv_close(to_ascii);
    }
    (void)uselocale(usual);
    if (unicode)
        freelocale(unicode);
    return room ? RF_OK : RF_ERROR_MEMORY;
}
