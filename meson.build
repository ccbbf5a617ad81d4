project('rocesw', 'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'werror=true', 'buildtype=release',
                    'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DROCESW_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wvla',
  language: 'c')

# Assertions on the per-frame path cost time, so a plain release build leaves them out.
if get_option('b_sanitize') != 'none' or get_option('buildtype') == 'debug'
  add_project_arguments('-DROCESW_DEBUG_ASSERTS', language: 'c')
endif

if get_option('fuzz')
  # clang's check of pointers refuses null + 0, which is how a loop over an empty array ends.
  add_project_arguments(
    '-fsanitize=fuzzer-no-link', '-fno-sanitize=pointer-overflow', '-fno-sanitize-recover=all',
    '-gline-tables-only', '-Wno-missing-field-initializers', language: 'c')
endif

root = include_directories('.')
threads = dependency('threads')
libm = cc.find_library('m')
dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')

# memif ports take over the driver's sockets from inside the EAL, which relies on DPDK's internals
# (dataplane/io/memif/memif_channel.h). So they are built only for the versions that were tested.
has_memif = dpdk.version().version_compare('< 24.12')
if not has_memif
  warning('memif ports are left out: they need DPDK 22.11 to 24.11, and this is ' + dpdk.version())
endif

subdir('lib')
subdir('dataplane')
subdir('control')
subdir('tools')
if get_option('tests')
  subdir('tests')
endif
