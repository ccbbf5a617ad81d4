/* Full-screen mode of the terminal, for `top`. */
#pragma once

#include <stdbool.h>
#include <termios.h>

#define SCREEN_HOME "\x1b[H"
#define SCREEN_LINE_END "\x1b[K\n"
#define SCREEN_CLEAR_REST "\x1b[J"

struct screen {
    int keys; /* the descriptor for key presses, or -1 if stdin is no terminal */
    struct termios before;
};

struct screen_size {
    unsigned rows, columns;
};

bool screen_is_available(void);
void screen_enter(struct screen *screen);
void screen_leave(const struct screen *screen);
struct screen_size screen_get_size(void);

/* Reads a pending key press. True for q, or if the terminal has closed. */
bool screen_quit_requested(const struct screen *screen);
