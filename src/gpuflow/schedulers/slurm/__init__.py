"""Slurm support: renders and lints batch scripts, and queries a cluster through Slurm's commands."""
