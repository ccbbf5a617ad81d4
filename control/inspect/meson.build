# Captures, traces, recordings and injected faults. They are handed the time.
inspect_uses = [control, dependency('libsodium')]
inspect = declare_dependency(
  dependencies: inspect_uses,
  link_with: static_library('inspect', 'capture.c', 'faults.c', 'inspect.c', 'keys.c',
                            'trace_text.c', 'pcapng.c', 'record.c', 'sessions.c', 'trace.c',
                            dependencies: [inspect_uses, dpdk]))
