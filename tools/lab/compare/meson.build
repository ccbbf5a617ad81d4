lab_compare = declare_dependency(
  dependencies: [lab_report, options],
  link_with: static_library('lab_compare',
    'compare.c',
    'compare_page.c',
    'comparison.c',
    'comparison_output.c',
    dependencies: [lab_report, options]))
