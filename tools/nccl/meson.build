nccl_streams = declare_dependency(
  dependencies: forecast_client,
  link_with: static_library('nccl_streams', 'nic.c', 'stream.c',
    dependencies: [forecast_client, dependency('dl')]))

# NCCL may close the library while one of its proxy threads is still in a call.
shared_library('nccl-profiler-rocesw', 'forecaster.c', 'profiler.c',
  dependencies: [nccl_streams, dependency('threads')],
  link_args: ['-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / 'profiler.map'],
  link_depends: 'profiler.map',
  install: true)

subdir('replay')
