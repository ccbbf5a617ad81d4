/*
 * The command-line parser of every program, built on getopt_long. A program declares each option
 * once, and both parsing and --help follow from that. getopt's state is global, so only one parse
 * may run at a time.
 */
#pragma once

#include <stdio.h>

#include "lib/config/setting.h"

/* One option. An array of these ends with one whose name is empty. */
struct option_spec {
    char name[48];     /* with its dashes: "--config" */
    char letter;       /* of the short form, or 0 */
    const char *value; /* what --help calls the value, such as "FILE"; null if it takes none */
    const char *help;  /* may be null, or have several lines */
    /* The value is "yes", unless one follows '=' or the next word is yes, no, on, off or the like.
     */
    bool is_bool;
    const struct setting *setting; /* that the option sets, or null */
    const void *context;           /* for the program's own use */
};

/*
 * By default the syntax is GNU's: names may be abbreviated, letters may share a word, options may
 * follow operands, and "--" ends the options.
 */
struct option_syntax {
    const struct option_spec *specs;
    const char *subcommand; /* whose --help lists the options, or null for the program's */
    /*
     * Each word that begins with '-' must be one whole name or one letter, perhaps with =VALUE. A
     * word that begins with "--" is never the value of the option before it.
     */
    bool exact;
    bool refuses_empty_values;
    bool passes_unknown; /* with `exact`: other options become operands, for a second parser */
};

#define OPTION_OPERAND (-1)

/* An option or an operand, as found. It points into the caller's words. */
struct argument {
    int id;                         /* the index in `specs`, or OPTION_OPERAND */
    const struct option_spec *spec; /* null for an operand */
    const char *value;              /* the option's value or null; or the operand */
    const char *const *words;       /* the one or two words that spelled it */
    size_t word_count;
};

/* Returns 0 to go on. Any other result ends the parse, and options_parse returns it. */
typedef int argument_handler(void *context, const struct argument *argument, struct error *error);

/* Hands each argument to `handle`, in order. Wrong usage fails with -EINVAL. */
int options_parse(const struct option_syntax *syntax, const char *const *words, size_t count,
                  argument_handler *handle, void *context, struct error *error);

/* Prints the options for --help, in a column at least `min_width` wide. Returns its width. */
int options_print(FILE *out, const struct option_spec *specs, int min_width);

/*
 * The option for a setting: path_mtu gives --path-mtu, and gain with the prefix "dcqcn" gives
 * --dcqcn-gain. The key `enabled` gives the prefix alone.
 */
struct option_spec option_for_setting(const char *prefix, const struct setting *setting);

/* An array of options that is put together at run time. It starts as {0}. Free `specs`. */
struct option_list {
    struct option_spec *specs;
    size_t count;
    bool failed; /* memory ran out */
};

void option_list_add(struct option_list *list, struct option_spec spec);
