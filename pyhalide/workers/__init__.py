"""Long searches whose candidates may crash or hang, on this machine or on a cluster."""

from pyhalide.workers.child import Child, Crashed, Hung, Raised
from pyhalide.workers.executors import Workers, WorkersFailed, cluster_workers, local_workers
from pyhalide.workers.folders import Folder, Unusable, write_whole

__all__ = [
    "Child",
    "Crashed",
    "Folder",
    "Hung",
    "Raised",
    "Unusable",
    "Workers",
    "WorkersFailed",
    "cluster_workers",
    "local_workers",
    "write_whole",
]
