"""Code shared by the schedulers: their interface, the job to render, and the lint rules for commands."""
