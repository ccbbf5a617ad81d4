/* Zeroed, page-aligned memory for tables that never move. Not for workers, since mmap may block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * With `resident`, pages are touched at once, so that no worker takes a page fault. Null on
 * failure.
 */
void *pages_map(size_t bytes, bool resident);
void pages_unmap(void *pages, size_t bytes);
