agent_probes = custom_target(
  input: 'uprobes.bpf.c', output: 'probes.bpf.elf', depend_files: 'verbs_event.h',
  command: compile_bpf)
agent_probes_object = custom_target(
  input: ['uprobes_object.S', agent_probes], output: 'probes_object.o',
  command: embed_bpf)

# Only libibverbs' header is used: the agent watches the library, and calls nothing in it.
verbs_header = dependency('libibverbs', include_type: 'system').partial_dependency(
  compile_args: true, includes: true)

rocesw_agent = executable('rocesw-agent',
  'main.c', 'uprobes.c', 'qp_table.c', 'symbols.c', 'verbs.c', agent_probes_object,
  dependencies: [options, forecast_client, libbpf, verbs_header, dependency('dl'),
                 dependency('libelf', include_type: 'system')],
  install: true)
