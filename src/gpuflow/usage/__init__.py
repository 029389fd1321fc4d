"""Monitors a Python task's GPUs while its body runs.

`sampler` collects samples, `rules` turns them and the check's report into warnings, and `node_faults` detects a GPU
that failed during the task. `watch` ties these together and summarises the usage.
"""
