/* Reads and writes the small text files of /proc and /sys. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Reads the number after `key` on the first line that starts with it; "" takes the first line.
 * Returns false if the file, the line or the number is missing.
 */
bool sysfile_read(const char *path, const char *key, uint64_t *value);
bool sysfile_write(const char *path, uint64_t value);

/* The NUMA node of a CPU, or -1. `root` is where /sys is mounted under: "" for this machine. */
int sysfile_cpu_node(const char *root, int cpu);
