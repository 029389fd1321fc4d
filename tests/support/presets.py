from gpuflow.catalog.platforms import PRESETS

KUBERNETES_PRESETS = tuple(name for name in PRESETS if name != "slurm")
