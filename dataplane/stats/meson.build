# What control and the lab read of the workers.
stats_sources = files('buffer.c', 'fdb.c', 'forecast.c', 'paths.c', 'ports.c', 'qps.c', 'queues.c',
                      'switch_info.c', 'workers.c')
