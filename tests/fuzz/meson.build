fuzz_generator = declare_dependency(
  dependencies: [host, options],
  link_with: static_library('fuzz_generator', 'generator.c',
    '../../tools/gen/options.c', '../../tools/gen/patterns.c', '../../tools/gen/config.c',
    '../../tools/gen/schema.c',
    dependencies: [cmocka, host], build_by_default: false))

# socket.c plays the switch to a client.
fuzz_client = declare_dependency(dependencies: dependency('libedit', include_type: 'system'),
                                 link_args: '-Wl,--wrap=connect')

fuzz_commands = declare_dependency(sources: 'commands.c',
                                   dependencies: [rig, change_commands, inspect, schedule])

# Each target is NAME.c; the value lists what else it is made of. tools/fuzz runs them.
fuzz_targets = {
  'frames': [['bursts.c', 'host.c', 'netlink.c'], [fuzz_commands, lldp, kernel_cache]],
  'signals': [['bursts.c', 'leaf.c'], [rig, icrc, planner]],
  'forecasts': [['bursts.c', 'leaf.c'], [rig, icrc, planner, schedule]],
  'socket': [['../../tools/cli/shell/line.c', '../../tools/cli/options.c',
              '../../tools/cli/inspect/record_report.c',
              '../../tools/cli/inspect/record_report_page.c'],
             [fuzz_commands, fuzz_client, options, server, tools_common]],
  'configuration': [[], [fuzz_generator, dataplane, io]],
  'lab': [[], [lab, lab_sweep]],
}

# Without the option they are only for the linter.
fuzz_common = static_library('fuzz', 'fuzz.c', 'seeds.c', dependencies: [cmocka, config],
                             build_by_default: false)
foreach name, parts : fuzz_targets
  executable('fuzz_' + name, name + '.c', parts[0], link_whole: fuzz_common,
             dependencies: [cmocka, parts[1]], build_by_default: get_option('fuzz'),
             link_args: ['-fsanitize=fuzzer', '-Wl,--wrap=text_load'])
endforeach
