"""Users' own config folders, as Hydra reads them."""

import re
from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult


class UserFolder(FileConfigSource):
    """Hydra's own source misses a `# @package` header after a byte-order mark, a comment or ---."""

    @staticmethod
    def scheme() -> str:
        return "folder"

    def load_config(self, config_path: str) -> ConfigResult:
        result = super().load_config(config_path)
        path = Path(self.path, self._normalize_file_name(config_path))
        headers = re.findall(r"^#\s*@package\b.*", path.read_text("utf-8-sig"), re.MULTILINE)
        result.header = self._get_header_dict("\n".join(headers))
        return result


SourcesRegistry.instance().register(UserFolder)
