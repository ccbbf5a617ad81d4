/* Calibrates eal_now. Only eal_start calls these. */
#pragma once

/*
 * Measures the TSC's rate between these two calls. DPDK's own figure is rounded to 10 MHz, which
 * would put shapers and timestamps out by up to 0.2 %.
 */
void clock_calibration_begin(void);
void clock_calibration_end(void);
