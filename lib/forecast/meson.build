libsodium = dependency('libsodium', include_type: 'system')
forecast_wire = declare_dependency(
  dependencies: [base, libsodium],
  link_with: static_library('forecast_wire',
    'datagram.c', 'endpoint.c', 'forecast.c', 'key.c', 'receiver.c',
    dependencies: [base, libsodium]))

schedule = declare_dependency(
  dependencies: [config, forecast_wire],
  link_with: static_library('schedule', 'schedule.c', dependencies: [config, forecast_wire]))

# Our own programs link the client statically, so that they run from anywhere.
forecast_client = declare_dependency(
  dependencies: forecast_wire,
  link_with: static_library('forecast_client', 'agent_socket.c', 'client.c', 'gid.c',
    dependencies: forecast_wire))

install_headers('rocesw-forecast.h')
import('pkgconfig').generate(
  shared_library('rocesw-forecast', 'client.c',
    dependencies: forecast_wire,
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'client.map',
    link_depends: 'client.map',
    version: '1.1.0',
    install: true),
  description: 'Tells rocesw switches of traffic to come')
