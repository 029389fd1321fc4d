"""One subpackage per scheduler. Each implements the interface in `common/scheduler.py`.

Importing this package loads none of them, because a task needs only `kubernetes.pod`.
"""
