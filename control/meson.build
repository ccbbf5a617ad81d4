libevent = dependency('libevent_core')
server = declare_dependency(
  dependencies: [ipc, libevent],
  link_with: static_library('server', 'api/server.c', 'api/server_socket.c', dependencies: [ipc, libevent]))

# A library with jobs or command handlers is linked whole, since nothing refers to those by name.

# The control loop, and the jobs that are handed the time and so also run on a virtual clock.
control = declare_dependency(
  dependencies: [dataplane, ipc],
  link_whole: static_library('control',
    'api/clear.c',
    'api/handler.c',
    'diag/host_warnings.c',
    'diag/pfc_cause.c',
    'events/log.c',
    'events/monitor.c',
    'events/qp_moves.c',
    'loop/background.c',
    'loop/builder.c',
    'loop/loop.c',
    'loop/maintenance.c',
    'pfc_watchdog.c',
    'show/qp_rates.c',
    dependencies: [ipc, dpdk]))

planner = declare_dependency(
  dependencies: [control, forecast_timeline],
  link_whole: static_library('planner',
    'forecast/accuracy.c',
    'forecast/compile.c',
    'forecast/job.c',
    'forecast/planner.c',
    'forecast/turns.c',
    dependencies: [base, dpdk]))

# A switch's side of tuning, which is handed the time too.
tuning = declare_dependency(
  dependencies: [control, forecast_timeline, tune],
  link_whole: static_library('tuning',
    'tune/commands.c',
    'tune/lease.c',
    'tune/override.c',
    'tune/qp_watch.c',
    'tune/sampler.c',
    'tune/target.c',
    'tune/tuning.c',
    dependencies: [tune, dpdk]))

# The other commands that change a switch, and need no device.
change_commands = declare_dependency(
  dependencies: [host, tuning],
  link_whole: static_library('change_commands',
    'config/apply.c',
    'config/save.c',
    'config/set.c',
    'diag/link_test.c',
    dependencies: [ipc, dpdk]))

lldp = declare_dependency(
  dependencies: ipc,
  link_with: static_library('lldp', 'lldp/agent.c', dependencies: [ipc, libevent, dpdk]))

# The copy of the kernel's tables, which is handed its messages.
libmnl = dependency('libmnl')
kernel_cache = declare_dependency(
  dependencies: libmnl,
  link_with: static_library('kernel_cache', 'kernel/cache.c', 'kernel/cache_export.c', 'kernel/cache_parse.c',
                            dependencies: [base, dpdk, libmnl]))

subdir('inspect')

# All of roceswd but main.
daemon = declare_dependency(
  dependencies: [change_commands, inspect, kernel_cache, lldp, planner, poller, schedule, server,
                 threads],
  link_whole: static_library('daemon',
    'api/dpdk_telemetry.c',
    'config/loader.c',
    'config/reload.c',
    'daemon.c',
    'diag/why.c',
    'forecast/commands.c',
    'forecast/socket.c',
    'kernel/icmp.c',
    'kernel/neighbors.c',
    'kernel/netlink.c',
    'kernel/netlink_requests.c',
    'kernel/netns.c',
    'kernel/slow_path.c',
    'kernel/static_routes.c',
    'kernel/sync.c',
    'kernel/tap_io.c',
    'kernel/tap_setup.c',
    'kernel/taps.c',
    'lldp/job.c',
    'ports/change.c',
    'ports/devices.c',
    'ports/frame_memory.c',
    'ports/hotplug.c',
    'ports/links.c',
    'ports/stats.c',
    'sd_notify.c',
    'show/forecasts.c',
    'show/paths.c',
    'show/ports.c',
    'show/priorities.c',
    'show/qp_snapshot.c',
    'show/routing.c',
    'show/show.c',
    'show/switch.c',
    'show/tables.c',
    'show/top.c',
    dependencies: [ipc, libevent, libmnl, dpdk, threads]))

roceswd = executable('roceswd', 'main.c', dependencies: [daemon, options], install: true)
