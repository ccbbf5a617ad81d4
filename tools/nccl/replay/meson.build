# Its libcuda has a folder of its own, so that no search path for the plug-in leads to it.
executable('rocesw-nccl-replay', 'main.c',
  dependencies: [base, dependency('dl')],
  link_with: shared_library('cuda', 'cuda.c', dependencies: base, soversion: '1'))
