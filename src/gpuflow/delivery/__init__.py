"""Ships gpuflow into a task whose image does not have it."""
