# cmocka hands every test a state that few of them need.
cmocka = declare_dependency(dependencies: dependency('cmocka'),
                            compile_args: '-Wno-unused-parameter')

# Frames and seeds, for any rig.
rig_parts = declare_dependency(
  dependencies: config,
  link_with: static_library('rig_parts', 'rig/frames.c', 'rig/seeds.c',
                            dependencies: [base, cmocka]))

# One switch and its peers on a virtual clock.
rig = declare_dependency(
  dependencies: [control, rig_parts],
  link_with: static_library('rig', 'rig/rig.c', 'rig/wires.c', dependencies: [base, cmocka, dpdk]))

# A fabric of the lab, whose signals a test can lose and delay.
fabric_rig = declare_dependency(
  dependencies: [lab, rig_parts],
  link_args: '-Wl,--wrap=worker_receive',
  link_with: static_library('fabric_rig', 'rig/fabric.c', dependencies: [base, cmocka, dpdk]))

# The same, with every frame followed from the moment that a switch is handed it.
witness = declare_dependency(
  dependencies: fabric_rig,
  link_args: '-Wl,--wrap=trace_fault,--wrap=qp_take_path,--wrap=qp_table_remove,' +
             '--wrap=far_leaves_find,--wrap=network_set_link',
  sources: files('rig/outages.c', 'rig/overtaking.c', 'rig/passport.c', 'rig/stuck_queues.c',
                 'rig/random_fabric.c',
                 'rig/witness.c'))

# Two switches whose workers are threads.
threaded_rig = declare_dependency(dependencies: [control, rig_parts, threads],
                                  sources: 'rig/threads.c')

# The key LAYER/NAME stands for tests/unit/LAYER/test_NAME.c; the value lists what it links.
unit_tests = {}
subdir('unit/lib')
subdir('unit/dataplane')
subdir('unit/control')
subdir('unit/tools')

foreach key, uses : unit_tests
  layer = key.split('/')[0]
  name = key.split('/')[1]
  test(name,
       executable('test_' + name, 'unit' / layer / 'test_' + name + '.c',
                  dependencies: [cmocka, uses]),
       timeout: 300)
endforeach

subdir('fuzz')

# Drives the device layer for tests/programs/io/test_device_*.py.
executable('device_probe', 'io/device_probe.c', dependencies: [io, dependency('jansson')])

# Stands in for physical NICs, under LD_PRELOAD (tests/programs/helpers/nics.py).
shared_module('fake_nic', 'io/fake_nic.c', 'io/fake_nic_counters.c', 'io/fake_nic_flow.c',
              'io/fake_nic_netlink.c', 'io/fake_nic_wire.c', include_directories: root,
              dependencies: [dpdk, threads, dependency('dl'), libmnl])

# The forecast clients' test builds this as a user would; here it is only for the linter.
executable('forecaster', 'programs/forecaster.c', include_directories: '../lib/forecast',
           dependencies: forecast_client, build_by_default: false)

# For a guest.
executable('nccl_rank', 'programs/nccl_rank.c',
           dependencies: [base, dependency('libibverbs'), dependency('dl')])
