"""mmengine (to 0.10.7) resolves `package::path` only for OpenMMLab's own packages.

It also parses every metafile of the package first, which takes seconds for mmdet.
"""

from pathlib import Path

import mmdet
from mmengine.config import Config

CONFIG_FOLDERS = {
    'mmdet_incfew': Path(__file__).parents[1] / '.mim' / 'configs',
    'mmdet': Path(mmdet.__file__).parent / '.mim' / 'configs',
}


def install() -> None:
    find_stock_base = Config._get_cfg_path

    def find_base(base: str, child: str) -> tuple[str, str | None]:
        package, separator, path = base.partition('::')
        if separator and package in CONFIG_FOLDERS and CONFIG_FOLDERS[package].is_dir():
            # Our modules live in mmdet's registries, so the scope is mmdet's for both.
            return str(CONFIG_FOLDERS[package] / path), 'mmdet'
        return find_stock_base(base, child)

    Config._get_cfg_path = staticmethod(find_base)
