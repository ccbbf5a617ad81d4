unit_tests += {
  'control/commands': [ipc],
  'control/events': [rig, tuning, ipc],
  'control/host_warnings': [rig],
  'control/instruments': [rig, inspect],
  'control/kernel_cache': [kernel_cache, dataplane],
  'control/lldp': [lldp],
  'control/pfc_cause': [rig, ipc],
  'control/pfc_watchdog': [rig],
  'control/reload': [rig, ipc],
  'control/server': [server, threads],
  'control/server_socket': [server, threads],
  'control/tune_target': [rig, tuning],
}
