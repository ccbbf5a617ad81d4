# Part of lab_traffic.
lab_job_sources = files(
  'announce.c',
  'bound.c',
  'collectives.c',
  'communicators.c',
  'job.c',
  'phases.c',
  'setup.c',
  'workload.c',
  'workload_file.c')
