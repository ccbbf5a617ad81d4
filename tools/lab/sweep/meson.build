lab_sweep = declare_dependency(
  dependencies: lab_compare,
  link_with: static_library('lab_sweep',
    'command_line.c', 'grid.c',
    'process_pool.c',
    'sweep.c',
    dependencies: lab_compare))
