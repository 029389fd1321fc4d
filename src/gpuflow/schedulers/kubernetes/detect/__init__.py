"""Detecting a site's settings from a cluster's nodes."""
