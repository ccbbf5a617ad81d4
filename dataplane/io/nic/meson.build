nic_sources = files(
  'linux_settings.c',
  'nic.c',
  'nic_counters.c',
  'nic_flow.c',
  'nic_mlx5.c',
  'nic_profile.c',
  'nic_queues.c')
