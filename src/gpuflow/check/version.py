"""gpuflow's version. It is defined here so that the check can report it when shipped without the rest of gpuflow."""

VERSION = "2.0.0"
