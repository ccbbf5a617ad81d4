#include "tools/cli/watch/screen.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* xterm's private modes: the alternate screen, the cursor, and wrapping. */
#define ENTER "\x1b[?1049h\x1b[?25l\x1b[?7l"
#define LEAVE "\x1b[?7h\x1b[?25h\x1b[?1049l"

bool screen_is_available(void)
{
    const char *kind = getenv("TERM");

    return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb");
}

void screen_enter(struct screen *screen)
{
    screen->keys = tcgetattr(STDIN_FILENO, &screen->before) ? -1 : STDIN_FILENO;
    if (screen->keys >= 0) {
        struct termios raw = screen->before;

        raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        raw.c_cc[VMIN] = 1;
        raw.c_cc[VTIME] = 0;
        tcsetattr(screen->keys, TCSANOW, &raw);
    }
    fputs(ENTER, stdout);
    fflush(stdout);
}

void screen_leave(const struct screen *screen)
{
    fputs(LEAVE, stdout);
    fflush(stdout);
    if (screen->keys >= 0)
        tcsetattr(screen->keys, TCSANOW, &screen->before);
}

struct screen_size screen_get_size(void)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen_size){size.ws_row ? size.ws_row : 24, size.ws_col ? size.ws_col : 80};
}

bool screen_quit_requested(const struct screen *screen)
{
    char key;

    return read(screen->keys, &key, 1) != 1 || key == 'q' || key == 'Q';
}
