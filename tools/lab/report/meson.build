lab_report = declare_dependency(
  dependencies: tools_common,
  link_with: static_library('lab_report',
    'csv_files.c',
    'exit_status.c',
    'link_sampler.c',
    'links.c',
    'report.c',
    'report_data.c',
    'run_page.c',
    'slowdown.c',
    'summary.c',
    dependencies: tools_common))
