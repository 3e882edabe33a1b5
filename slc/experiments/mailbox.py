"""The queue through which Ray's workers send their files home."""

from pathlib import Path
from typing import Any

from slc.experiments.file_sync import unpack

_UNREAD_PARCELS = 64


class Mailbox:
    """It lives on the sweep's own node, so that no other node's loss takes it along."""

    def __init__(self, ray: Any) -> None:
        from ray.util.queue import Queue
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        options = {"num_cpus": 0, "scheduling_strategy": here}
        self.ray, self.queue = ray, Queue(_UNREAD_PARCELS, actor_options=options)

    def deliver(self) -> bool:
        """Unpack what has come. False if the queue has died, with whatever it held."""
        try:
            parcels = self.queue.get_nowait_batch(self.queue.qsize())
        except self.ray.exceptions.RayActorError:
            return False
        for folder, parcel in parcels:
            unpack(parcel, Path(folder))
        return True

    def close(self) -> None:
        self.ray.kill(self.queue.actor)
