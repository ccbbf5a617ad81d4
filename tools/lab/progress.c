#include "tools/lab/progress.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BAR_COLUMNS 24
#define LABELLED_BAR_COLUMNS 10 /* so that the line fits 80 columns */
#define REDRAW_S 0.1
#define CLEAR_LINE "\r\033[K"

static double wall_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void progress_start(struct progress_bar *progress, bool wanted)
{
    const char *terminal = getenv("TERM");

    progress->enabled = wanted && isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
    progress->started_s = progress->drawn_s = wall_seconds();
}

void progress_show(struct progress_bar *progress, double share, tick_t now)
{
    double at = wall_seconds();
    char bar[BAR_COLUMNS + 1] = "";
    int columns = progress->label.text[0] ? LABELLED_BAR_COLUMNS : BAR_COLUMNS;

    if (!progress->enabled || at - progress->drawn_s < REDRAW_S)
        return;
    share = fmin(share, 1);
    memset(bar, '#', (size_t)(share * columns));
    fprintf(stderr, CLEAR_LINE "[%-*s] %3.0f%%", columns, bar, floor(100 * share));
    if (now != TICK_NEVER)
        fprintf(stderr, "  at %.3f ms", (double)now / TICKS_PER_MS);
    if (share >= 0.02)
        fprintf(stderr, ", about %.0f s left",
                ceil((at - progress->started_s) * (1 - share) / share));
    if (progress->label.text[0])
        fprintf(stderr, ": %s", progress->label.text);
    progress->drawn_s = at;
    progress->shown = true;
}

void progress_hide(struct progress_bar *progress)
{
    if (progress->shown)
        fputs(CLEAR_LINE, stderr);
    progress->shown = false;
}
