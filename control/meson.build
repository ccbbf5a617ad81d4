libevent = dependency('libevent_core')
server = declare_dependency(
  dependencies: [ipc, libevent],
  link_with: static_library('server', 'api/server.c', 'api/server_socket.c', dependencies: [ipc, libevent]))

# Control's logic, which is handed the time and so also runs on a virtual clock.
control = declare_dependency(
  dependencies: [dataplane, ipc],
  link_with: static_library('control', 'diag/host_warnings.c', 'diag/pfc_cause.c', 'events/log.c', 'events/monitor.c', 'events/qp_moves.c',
                            'show/qp_rates.c', 'pfc_watchdog.c', dependencies: [ipc, dpdk]))

planner = declare_dependency(
  dependencies: [dataplane, forecast_plan],
  link_with: static_library('planner', 'forecast/topology.c', 'forecast/accuracy.c', 'forecast/path_plan.c', 'forecast/compile.c', 'forecast/planner.c',
                            dependencies: [base, dpdk]))

# A switch's side of tuning, which is handed the time too.
tuning = declare_dependency(
  dependencies: [control, tune],
  link_with: static_library('tuning', 'tune/override.c', 'tune/target.c', 'tune/sampler.c', 'tune/commands.c',
                            dependencies: [tune, dpdk]))

lldp = declare_dependency(
  dependencies: ipc,
  link_with: static_library('lldp', 'lldp.c', dependencies: [ipc, libevent, dpdk]))

# The copy of the kernel's tables, which is handed its messages.
libmnl = dependency('libmnl')
kernel_cache = declare_dependency(
  dependencies: libmnl,
  link_with: static_library('kernel_cache', 'kernel/cache.c', 'kernel/cache_export.c', 'kernel/cache_parse.c',
                            dependencies: [base, dpdk, libmnl]))

subdir('inspect')

roceswd = executable('roceswd',
  'api/dpdk_telemetry.c',
  'diag/why.c',
  'config/apply.c',
  'api/commands.c',
  'daemon.c',
  'forecast/commands.c',
  'show/qp_snapshot.c',
  'forecast/socket.c',
  'config/loader.c',
  'main.c',
  'kernel/neighbors.c',
  'kernel/netlink.c',
  'kernel/netlink_requests.c',
  'kernel/netns.c',
  'ports.c',
  'config/reload.c',
  'show/forecasts.c',
  'show/paths.c',
  'show/ports.c',
  'show/priorities.c',
  'show/routing.c',
  'show/switch.c',
  'show/tables.c',
  'show/top.c',
  'kernel/slow_path.c',
  'kernel/static_routes.c',
  'sd_notify.c',
  'kernel/taps.c',
  'kernel/tap_io.c',
  'diag/link_test.c',
  dependencies: [control, host, lldp, kernel_cache, planner, poller, schedule, server, threads,
                 tuning, inspect, options],
  install: true)
