# Code that needs no DPDK. One library per subject, so that a program links only what it uses.
base = declare_dependency(
  include_directories: root,
  dependencies: [libm, threads],
  link_with: static_library('base',
    'net/address.c',
    'error.c',
    'net/lldp.c',
    'net/pfc.c',
    'stderr_queue.c',
    'units.c',
    include_directories: root))

# Debian's iniparser has no pkg-config file.
iniparser = cc.find_library('iniparser', has_headers: 'iniparser/iniparser.h')
config = declare_dependency(
  dependencies: [base, iniparser],
  link_with: static_library('config',
    'config/codecs.c',
    'config/config.c',
    'config/ini.c',
    'config/ini_file.c',
    'config/ini_words.c',
    'config/names.c',
    'config/patch.c',
    'config/pins.c',
    'config/ports.c',
    'config/priorities.c',
    'config/reference.c',
    'config/routing.c',
    'config/schema.c',
    'config/setting.c',
    'config/switch.c',
    'text.c',
    'text_file.c',
    'config/visit.c',
    dependencies: [base, iniparser]))

# libdeflate's CRC-32 uses carry-less multiplication, and is three to five times as fast as zlib's.
libdeflate = dependency('libdeflate')
icrc = declare_dependency(
  dependencies: [base, libdeflate],
  link_with: static_library('icrc', 'net/icrc.c', dependencies: [base, libdeflate]))

subdir('host')
subdir('options')

# The commands of a running switch, and the protocol that carries them.
jansson = dependency('jansson')
ipc = declare_dependency(
  dependencies: [config, jansson],
  link_with: static_library('ipc',
    'api/commands.c',
    'api/events.c',
    'api/filters.c',
    'api/inspect.c',
    'api/ipc.c',
    'api/ipc_client.c',
    'api/ipc_reply.c',
    'api/watch.c',
    dependencies: [config, jansson]))

subdir('forecast')

# What a switch keeps of forecasts.
forecast_timeline = declare_dependency(
  dependencies: base,
  link_with: static_library('forecast_timeline',
    'forecast/announced_qps.c',
    'forecast/bursts.c',
    'forecast/first_paths.c',
    'forecast/ranks.c',
    'forecast/timeline.c',
    'forecast/trust.c',
    dependencies: base))

subdir('tune')
