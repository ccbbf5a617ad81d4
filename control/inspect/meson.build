# Captures, traces, recordings and injected faults. They are handed the time.
libsodium = dependency('libsodium')
inspect = declare_dependency(
  dependencies: [control, libsodium],
  link_whole: static_library('inspect', 'capture.c', 'faults.c', 'keys.c', 'pcapng.c', 'record.c',
                             'sessions.c', 'trace.c', 'trace_text.c',
                             dependencies: [ipc, dpdk, libpcap, libsodium]))
