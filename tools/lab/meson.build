subdir('report')
subdir('compare')
subdir('sweep')
subdir('job')
subdir('traffic')

# A run, as a library: see lab.h.
lab_uses = [control, host, lab_report, lab_traffic, planner, libpcap]
lab = declare_dependency(
  dependencies: lab_uses,
  link_with: static_library('lab',
    'controller.c',
    'diagnosis.c',
    'engine/timer_wheel.c',
    'engine/link_capture.c',
    'engine/frames.c',
    'engine/host_buffer.c',
    'engine/network.c',
    'engine/polled.c',
    'engine/switch_step.c',
    'engine/prefetch.c',
    'fabric/clos.c',
    'fabric/fabric.c',
    'fabric/htsim_file.c',
    'fabric/ideal.c',
    'fabric/routes.c',
    'fabric/selector.c',
    'fabric/shapes.c',
    'fabric/topology_file.c',
    'flows.c',
    'forecasts.c',
    'hosts.c',
    'lab.c',
    'measures.c',
    'scenario.c',
    'server_links.c',
    'events.c',
    'switches.c',
    dependencies: [base, dpdk, libpcap]))

rocesw_lab = executable('rocesw-lab',
  'main.c', 'options.c', 'progress.c', 'tune/arguments.c', 'tune/command.c', 'tune/fragment.c',
  'tune/fresh.c', 'tune/runner.c', 'tune/trial.c',
  dependencies: [lab, lab_sweep, options, tuning],
  install: true)
