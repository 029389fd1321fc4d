"""The import hook. This directory goes on a job's PYTHONPATH, so keep it to what every Python process must load."""
