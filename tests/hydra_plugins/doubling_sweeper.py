"""A sweeper that doubles `steps` until the score that a job returns reaches `goal`."""

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper

ConfigStore.instance().store(
    "doubling", {"_target_": f"{__name__}.Doubling", "goal": 1.0}, group="hydra/sweeper"
)


class Doubling(Sweeper):
    def __init__(self, goal):
        self.goal = goal

    def setup(self, **context):
        self.launcher = Plugins.instance().instantiate_launcher(**context)

    def sweep(self, arguments):
        for number in range(12):
            (job,) = self.launcher.launch([[*arguments, f"steps={2**number}"]], number)
            print(f"score {job.return_value}")
            if job.return_value >= self.goal:
                return
