host_uses = [base, config, icrc]
host = declare_dependency(
  dependencies: host_uses,
  link_with: static_library('host',
    'dcqcn.c',
    'discovery.c',
    'frame.c',
    'pfc.c',
    'host.c',
    'qp.c',
    'receive.c',
    'reorder.c',
    'requester.c',
    'responder.c',
    'settings.c',
    'timers.c',
    'transmit.c',
    'arbiter.c',
    dependencies: host_uses))
