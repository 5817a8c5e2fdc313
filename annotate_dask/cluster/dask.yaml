# Dask's settings for a command's own cluster, and for those in deploy/.
distributed:
  admin:
    # A model's parameters travel inside its tasks.
    large-graph-warning-threshold: 500MB
    # The scheduler's log of its messages would keep their arguments in memory.
    low-level-log-length: 1
    # At their usual rates, the monitors take a tenth of a core.
    tick: { interval: 500ms }
    system-monitor: { gil: { enabled: false } }
  worker:
    memory: { monitor-interval: 500ms }
    # The profiler's sampling costs more than many of the tasks.
    profile: { enabled: false }
