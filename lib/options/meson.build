options = declare_dependency(
  dependencies: config,
  link_with: static_library('options', 'options.c', dependencies: config))
