unit_tests += {
  'tools/job_groups': [lab_traffic, rig_parts],
  'tools/lab': [lab],
  'tools/nccl_stream': [nccl_streams],
  'tools/options': [options],
  'tools/report_parts': [lab_report],
  'tools/report_results': [lab_compare],
  'tools/report_sweep': [lab_sweep],
  'tools/traffic_files': [lab_traffic],
  'tools/traffic_jobs': [lab_traffic],
  'tools/traffic_patterns': [lab_traffic],
}
