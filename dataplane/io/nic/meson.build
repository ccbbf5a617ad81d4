nic_sources = files(
  'nic.c',
  'nic_counters.c',
  'nic_flow.c',
  'nic_profile.c')
