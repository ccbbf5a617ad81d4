# What control and the lab read of the workers.
stats_sources = files('stats.c')
