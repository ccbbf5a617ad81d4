io_exports = []
if has_memif
  memif_sources = ['memif/memif.c', 'memif/memif_channel.c', 'memif/peer.c',
                   'memif/queue_handles.c']
  # The executable must export these, so that the memif driver calls ours (memif_channel.h and
  # queue_handles.h).
  foreach name : ['callback_register', 'callback_unregister', 'callback_unregister_pending',
                  'instance_alloc', 'instance_free']
    io_exports += '-Wl,--export-dynamic-symbol=rte_intr_' + name
  endforeach
else
  memif_sources = ['memif/unsupported.c']
endif

libbpf = dependency('libbpf', version: '>= 1.0', include_type: 'system')

# For the BPF target, clang does not look where Debian keeps <asm/types.h>; gcc knows where.
multiarch = run_command(find_program('gcc', 'cc'), '-print-multiarch',
                        check: false).stdout().strip()
compile_bpf = [find_program('clang'), '-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
               '-I', meson.project_source_root(), '-idirafter', '/usr/include' / multiarch,
               '-c', '@INPUT@', '-o', '@OUTPUT@']
embed_bpf = [cc.cmd_array(), '-DOBJECT="@INPUT1@"', '-c', '@INPUT0@', '-o', '@OUTPUT@']

xdp_filter = custom_target(
  input: 'xdp/xdp_filter.bpf.c', output: 'xdp_filter.bpf.elf', depend_files: 'xdp/xdp_filter.h',
  command: compile_bpf)
xdp_object = custom_target(
  input: ['xdp/xdp_object.S', xdp_filter], output: 'xdp_object.o',
  command: embed_bpf)

# Queries of Linux interfaces. They need no DPDK, so the CLI uses them too.
linux_queries_uses = [base, threads, dependency('libmnl')]
linux_queries = declare_dependency(
  dependencies: linux_queries_uses,
  link_with: static_library('linux_queries',
    'eal/sysfile.c',
    'netdev/ethtool.c',
    'netdev/link.c',
    'netdev/veth.c',
    dependencies: linux_queries_uses))

refusal_source = files('refusal.c') # a unit test builds it without DPDK's drivers

# pkg-config lists none of DPDK's drivers, and a bus counts as one.
vdev_bus = cc.find_library('rte_bus_vdev', dirs: dpdk.get_variable('libdir'))

io_uses = [linux_queries, dpdk, vdev_bus, dependency('libpcap'), dependency('dl'),
           libbpf, dependency('libxdp', include_type: 'system')]

subdir('nic')

io = declare_dependency(
  dependencies: io_uses,
  link_args: io_exports,
  link_with: static_library('io',
    'devargs.c',
    'device.c',
    'eal/clock.c',
    'eal/eal.c',
    'eal/eal_arguments.c',
    'eal/eal_log.c',
    'eal/frame_stack.c',
    'eal/hardware.c',
    'eal/memory.c',
    'eal/mempool.c',
    'ethdev.c',
    'gate.c',
    'netdev/af_packet.c',
    'netdev/interface.c',
    'netdev/kernel_driver.c',
    'netdev/sender.c',
    refusal_source,
    'vdev.c',
    'xdp/xdp.c',
    'xdp/xdp_passthrough.c',
    'xdp/xdp_program.c',
    'xdp/xdp_socket.c',
    memif_sources,
    nic_sources,
    xdp_object,
    dependencies: io_uses))
