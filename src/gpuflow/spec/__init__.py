"""What a task needs: the spec, its request grammar and its fields."""

from .gpu_spec import FIELDS, GpuSpec, SpecLike, as_spec, derived, expand_alias

__all__ = ["FIELDS", "GpuSpec", "SpecLike", "as_spec", "derived", "expand_alias"]
