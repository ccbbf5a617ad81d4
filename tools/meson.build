# Prints any JSON result for people; the other programs use it too.
smartcols = dependency('smartcols', include_type: 'system')
tables = declare_dependency(
  dependencies: [base, jansson],
  link_with: static_library('tables', 'common/cell.c', 'common/table.c',
    dependencies: [base, jansson, smartcols]))

subdir('lab/report')

subdir('cli')
subdir('gen')
subdir('lab')
subdir('agent')
subdir('benchmark')
subdir('manual')
