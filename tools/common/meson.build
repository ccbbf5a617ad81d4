smartcols = dependency('smartcols', include_type: 'system')

# Tables, JSON, CSV files, plots and pages, for every program in tools.
tools_common = declare_dependency(
  dependencies: [config, jansson, smartcols],
  link_with: static_library('tools_common',
    'axis.c',
    'cell.c',
    'escape.c',
    'files.c',
    'json.c',
    'link_plots.c',
    'page.c',
    'plot.c',
    'report_files.c',
    'sheet.c',
    'sheet_read.c',
    'table.c',
    'tuning_report.c',
    dependencies: [config, jansson, smartcols]))
