# What tools/bench runs besides the switch. They are not installed.
bench_frames = declare_dependency(sources: 'frame_loop.c',
  dependencies: [base, dependency('libpcap', include_type: 'system')])

executable('rocesw-latency', 'latency.c', dependencies: [bench_frames, io])
executable('rocesw-icount', 'icount.c', dependencies: [bench_frames, dataplane])
