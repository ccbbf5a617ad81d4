rocesw_gen = executable('rocesw-gen',
  'diagnosis.c', 'flow.c', 'main.c', 'options.c', 'patterns.c', 'phases.c', 'config.c',
  'pcap_output.c', 'report.c', 'run.c', 'schema.c', 'port.c',
  dependencies: [host, io, options, tools_common, dependency('libpcap', include_type: 'system')],
  install: true)
