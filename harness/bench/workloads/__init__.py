"""Sources of benchmark plans: workload files, traces and request logs. The YAML files are the built-in workloads."""
