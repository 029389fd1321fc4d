"""Lists all causes of failure, and matches logs against them."""
