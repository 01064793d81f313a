#include "console.h"

#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli.h"
#include "core/clock.h"

enum { LONGEST_MESSAGE = 4096, BAR_CELLS = 30, BAR_TEXT_COLUMNS = 36 };
static const double BAR_DELAY_SECONDS = 0.5, BAR_PERIOD_SECONDS = 0.1;

static cli_level verbosity = CLI_NOTE;
static volatile sig_atomic_t bar_is_drawn;
static struct {
    bool wanted;
    const char *label;
    double started, next_draw;
    double first, span; /* the current call's part of the whole */
    double read;        /* of the file at hand */
} bar;

/* Safe in a signal handler. A failure has nowhere to be reported. */
static void write_error(const char *text) {
    const ssize_t ignored = write(STDERR_FILENO, text, strlen(text));
    (void)ignored;
}

static void erase_bar(void) {
    if (bar_is_drawn)
        write_error("\r\033[K");
    bar_is_drawn = false;
}

/* ---- Messages ---- */

void cli_set_verbosity(cli_level level) {
    verbosity = level;
}

void cli_say(cli_level level, const char *format, ...) {
    static const char *const PREFIXES[] = {"error: ", "warning: ", ""};
    if (level > verbosity)
        return;
    char line[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    /* Quoted text must not break the line or steer the terminal. */
    for (char *c = line; *c; c++)
        if (((unsigned char)*c < ' ' && *c != '\t') || *c == '\x7f')
            *c = '?';
    erase_bar();
    fprintf(stderr, "rowfold: %s%s\n", PREFIXES[level], line);
}

static void print_message(void *user, rf_severity kind, const char *line) {
    (void)user;
    cli_say(kind == RF_WARNING ? CLI_WARNING : CLI_NOTE, "%s", line);
}

/* ---- The progress bar ---- */

static bool in_background(void) {
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

/* A bar that wrapped could not be erased. */
static int cells_that_fit(void) {
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 ||
        size.ws_col >= BAR_CELLS + BAR_TEXT_COLUMNS)
        return BAR_CELLS;
    return size.ws_col > BAR_TEXT_COLUMNS ? size.ws_col - BAR_TEXT_COLUMNS : 0;
}

static void describe_time_left(double seconds, char *text, size_t room) {
    const long whole = (long)fmin(ceil(seconds), 999 * 3600);
    if (whole < 60)
        snprintf(text, room, ", %ld s left", whole);
    else if (whole < 3600)
        snprintf(text, room, ", %ld min %02ld s left", whole / 60, whole % 60);
    else
        snprintf(text, room, ", %ld h %02ld min left", whole / 3600, whole / 60 % 60);
}

static int draw_bar(void *user, double fraction) {
    (void)user;
    const double time = bar.wanted ? rf_now() : 0;
    if (!bar.wanted || time < bar.next_draw || in_background())
        return 0;
    bar.next_draw = time + BAR_PERIOD_SECONDS;

    const double done = fmin(bar.first + bar.span * fraction, 1);
    const int cells = cells_that_fit();
    char filled[BAR_CELLS + 1] = "", left[64] = "";
    memset(filled, '#', (size_t)(done * cells));
    if (done > 0)
        describe_time_left((time - bar.started) * (1 - done) / done, left, sizeof left);
    bar_is_drawn = true;
    fprintf(stderr, "\r%s[%-*s] %3d%%%s\033[K", bar.label, cells, filled, (int)(100 * done), left);
    return 0;
}

static void begin_stage(const char *label) {
    const char *terminal = getenv("TERM");
    erase_bar();
    bar.wanted = verbosity == CLI_NOTE && isatty(STDERR_FILENO) &&
                 !(terminal && strcmp(terminal, "dumb") == 0);
    bar.label = label;
    bar.started = rf_now();
    bar.next_draw = bar.started + BAR_DELAY_SECONDS;
    bar.first = bar.read = 0;
    bar.span = 1;
}

/* A fraction that falls is that of another file. */
static void follow_reading(void *user, double fraction) {
    if (bar.read == 0 || fraction < bar.read)
        begin_stage("reading ");
    bar.read = fraction;
    draw_bar(user, fraction);
}

const rf_listener cli_listener = {.message = print_message, .advance = follow_reading};

rf_status cli_progress_start(rf_context *context) {
    begin_stage("");
    return bar.wanted ? rf_set_progress(context, draw_bar, NULL) : RF_OK;
}

void cli_progress_span(int64_t first, int64_t count, int64_t total) {
    bar.first = (double)first / (double)total;
    bar.span = (double)count / (double)total;
    draw_bar(NULL, 0);
}

void cli_progress_stop(void) {
    bar.wanted = false;
    erase_bar();
}

/* ---- Signals ---- */

/* The process dies of the signal itself, so that a calling script stops too. */
static void stop(int number) {
    erase_bar();
    rf_output_remove_unfinished();
    if (number == SIGBUS) {
        write_error("rowfold: error: an input file shrank or became unreadable during the run\n");
        _exit(CLI_EXIT_FAILED);
    }
    signal(number, SIG_DFL);
    raise(number);
}

void cli_handle_signals(void) {
    static const int STOPPERS[] = {SIGINT, SIGTERM, SIGHUP, SIGBUS};
    for (size_t k = 0; k < sizeof STOPPERS / sizeof STOPPERS[0]; k++) {
        struct sigaction action;
        /* What nohup or a shell has set to be ignored stays so. */
        if (sigaction(STOPPERS[k], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaction(STOPPERS[k], &(struct sigaction){.sa_handler = stop}, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}
