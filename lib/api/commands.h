/*
 * The commands of a running switch, each declared once. The daemon has a handler for each
 * (control/api/handler.h), and the CLI takes its help, its completion and the layout of its tables
 * from them. The table is constant, so any thread may call.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/config/setting.h"

enum command_id {
    COMMAND_SHOW_SWITCH,
    COMMAND_SHOW_PORTS,
    COMMAND_SHOW_QUEUES,
    COMMAND_SHOW_BUFFER,
    COMMAND_SHOW_PFC,
    COMMAND_SHOW_WATCHDOG,
    COMMAND_SHOW_DROPS,
    COMMAND_SHOW_WARNINGS,
    COMMAND_SHOW_WORKERS,
    COMMAND_SHOW_VLANS,
    COMMAND_SHOW_MACS,
    COMMAND_SHOW_ROUTES,
    COMMAND_SHOW_NEIGHBORS,
    COMMAND_SHOW_KERNEL,
    COMMAND_SHOW_LLDP,
    COMMAND_SHOW_QPS,
    COMMAND_SHOW_PATHS,
    COMMAND_SHOW_FORECASTS,
    COMMAND_SHOW_LISTENER,
    COMMAND_SHOW_FAULTS,
    COMMAND_SHOW_CONFIG,
    COMMAND_SHOW_SETTINGS,
    COMMAND_SET,
    COMMAND_CHECK,
    COMMAND_REMOVE,
    COMMAND_SAVE,
    COMMAND_RELOAD,
    COMMAND_CLEAR,
    COMMAND_CLEAR_MACS,
    COMMAND_BLOCK,
    COMMAND_UNBLOCK,
    COMMAND_DRAIN,
    COMMAND_UNDRAIN,
    COMMAND_PIN,
    COMMAND_UNPIN,
    COMMAND_PAUSE,
    COMMAND_INJECT,
    COMMAND_WHY,
    COMMAND_EVENTS,
    COMMAND_TOP,
    COMMAND_METRICS,
    COMMAND_SOURCE,
    COMMAND_IMPORT_SONIC,
    COMMAND_CAPTURE, /* the switch begins these three, and the CLI then collects their results */
    COMMAND_TRACE,
    COMMAND_RECORD,
    COMMAND_COLLECT,
    COMMAND_FAULT_DROP, /* these six are in the order of enum fault_action */
    COMMAND_FAULT_MARK,
    COMMAND_FAULT_DELAY,
    COMMAND_FAULT_REORDER,
    COMMAND_FAULT_CORRUPT,
    COMMAND_FAULT_STORM,
    COMMAND_FAULT_REMOVE,
    COMMAND_FORECAST_ADD,
    COMMAND_FORECAST_LOAD, /* the CLI sends the file's text in place of its name */
    COMMAND_FORECAST_CANCEL,
    COMMAND_DOCTOR,
    COMMAND_DOCTOR_LOOP,
    COMMAND_DOCTOR_HOST,
    COMMAND_TUNE_START,
    COMMAND_TUNE_STATUS,
    COMMAND_TUNE_STOP,
    COMMAND_TUNE_RESTORE,
    COMMAND_TUNE_HISTORY,
    COMMAND_TUNE_LEASE,
    COMMAND_TUNE_WATCH,
    COMMAND_TUNE_SAVE,
    COMMAND_TUNE_SUGGEST,
    COMMAND_COUNT,
};

enum command_arguments {
    ARGUMENTS_NONE,
    ARGUMENTS_OPTIONAL_PORT,
    ARGUMENTS_PORT,
    ARGUMENTS_TWO_PORTS,
    ARGUMENTS_PAUSE,
    ARGUMENTS_INJECT,
    ARGUMENTS_OPTIONS,
    ARGUMENTS_FOLDER,
    ARGUMENTS_SETTINGS, /* SECTION KEY=VALUE... */
    ARGUMENTS_QPS,      /* these two start with addresses */
    ARGUMENTS_QPS_PORT,
    ARGUMENTS_TRANSFER,
    ARGUMENTS_SCHEDULE,
    ARGUMENTS_FILE,
    ARGUMENTS_FILES,
    ARGUMENTS_ID,
    ARGUMENTS_OPTIONAL_ID,
    ARGUMENTS_JOB,
};

#define COMMAND_MAX_WORDS 2

/* The columns and rows of a table that the CLI shows without --all. Each list ends with null. */
struct command_view {
    const char *table;           /* the key that holds the rows; null for no view */
    const char *const *columns;  /* null for all */
    const char *const *activity; /* a row is hidden if all these are zero or false; or null */
};

struct command {
    const char *words[COMMAND_MAX_WORDS + 1]; /* ends with null */
    const char *help;
    enum command_arguments arguments;
    const struct setting *keys; /* of its KEY=VALUE arguments, or null */
    struct command_view view;
    bool cli_only; /* the switch has no handler for it: the CLI runs it, by other commands */
};

extern const struct command commands[COMMAND_COUNT];

struct command_call {
    enum command_id id;
    const char *const *arguments; /* points into the caller's words */
    size_t argument_count;
};

/*
 * Finds the command that `words` spell, in any case, and checks the number of its arguments.
 * Fails with -EINVAL, a usage line and, where there is one, a near word.
 */
int command_match(const char *const *words, size_t count, struct command_call *call,
                  struct error *error);

/* Reads the KEY=VALUE arguments of a command that has `keys`. Fails with -EINVAL. */
int command_keys(const struct command_call *call, void *values, struct error *error);

size_t command_word_count(const struct command *command);

/* How many of the command's own words `words` begin with. */
size_t command_words_matched(const struct command *command, const char *const *words, size_t count);

struct command_usage {
    char text[64];
};

/* "show ports [PORT]" */
struct command_usage command_usage(const struct command *command);
