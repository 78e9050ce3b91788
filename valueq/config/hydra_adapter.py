"""All that valueq takes from Hydra's private modules, so that an upgrade has one place to mend."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_launcher import BasicLauncherConf
from hydra._internal.core_plugins.basic_sweeper import BasicSweeperConf
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.default_element import ResultDefault
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from valueq.config import catalog, files
from valueq.config.layers import Layer, dotted, leaves, users_values_to_restore

# The settings of the launcher and the sweeper that Hydra takes unless told.
PLAIN_PLUGINS = {"launcher": asdict(BasicLauncherConf()), "sweeper": asdict(BasicSweeperConf())}


class Folder(FileConfigSource):
    """Gives Hydra the files in a folder, as `files` finds and reads them."""

    @staticmethod
    def scheme() -> str:
        return "folder"

    def is_config(self, config_path: str) -> bool:
        return files.find(Path(self.path), config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        folder = Path(self.path)
        data, package = files.read(folder, cast(Path, files.find(folder, config_path)))
        config = OmegaConf.create(data)
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})


SourcesRegistry.instance().register(Folder)


class Loader(ConfigLoaderImpl):
    """Looks for a file in the users' folders, in order, and then among the built-in ones."""

    def __init__(self, folders: Sequence[str]) -> None:
        search_path = create_config_search_path(None)
        search_path.prepend("valueq", f"{Folder.scheme()}://{catalog.FOLDER}")
        for folder in reversed(folders):
            search_path.prepend("command-line", f"{Folder.scheme()}://{folder}")
        super().__init__(search_path)
        self._layers: list[Layer] = []

    def load(self, primary: str, lines: Sequence[str]) -> tuple[DictConfig, list[Layer]]:
        """Returns the composed config, and the files that went into it, in order."""
        return self.load_configuration(primary, list(lines), RunMode.RUN), self._layers

    def has_file(self, name: str) -> bool:
        return self.repository.config_exists(name)

    def has_group(self, name: str) -> bool:
        return self.repository.group_exists(name)

    def plugin(self, kind: str, config: DictConfig, task: Callable[[DictConfig], Any]) -> Any:
        """Builds the "launcher" or the "sweeper" that `config` names, to run `task`."""
        build = getattr(Plugins.instance(), f"instantiate_{kind}")
        context = HydraContext(self, Callbacks())
        return build(hydra_context=context, task_function=task, config=config)

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: Any
    ) -> DictConfig:
        self._layers = []
        for default in defaults:
            found = repo.load_config(default.config_path)
            if found.provider != "hydra" and not found.is_schema_source:
                data = cast(dict, OmegaConf.to_container(found.config))
                values = dict(leaves(data, tuple(filter(None, str(default.package).split(".")))))
                is_users = found.provider != "valueq"
                self._layers.append(
                    Layer(str(default.config_path), default.parent, is_users, values)
                )
        config = super()._compose_config_from_defaults_list(defaults, repo)
        for key, value in users_values_to_restore(self._layers).items():
            OmegaConf.update(config, dotted(key), value, merge=False)
        return config
