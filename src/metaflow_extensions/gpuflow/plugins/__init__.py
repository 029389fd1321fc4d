"""Registers `--with gpuflow`. Metaflow loads this in every flow."""

STEP_DECORATORS_DESC = [("gpuflow", ".observer.Observer")]
