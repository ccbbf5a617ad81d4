unit_tests += {
  'lib/colouring': [forecast_plan],
  'lib/config': [config],
  'lib/config_change': [config],
  'lib/config_errors': [config],
  'lib/dcqcn': [host],
  'lib/host_frames': [host],
  'lib/host_pacing': [host],
  'lib/host_transport': [host],
  'lib/ini': [config],
  'lib/tuner': [tune],
  'lib/units': [base],
  'lib/wire': [base],
}
