"""Ships what mim looks for under `mmdet_incfew/.mim`. The metadata is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py
from setuptools.command.editable_wheel import editable_wheel

ROOT = Path(__file__).resolve().parent
PACKAGE = 'mmdet_incfew'
MIM_FOLDERS = ('configs', 'tools')
MODEL_INDEX = 'model-index.yml'


def empty_folder(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


class CopyMimFiles(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        mim = empty_folder(Path(self.build_lib, PACKAGE, '.mim'))
        shutil.copy(ROOT / MODEL_INDEX, mim)
        for name in MIM_FOLDERS:
            shutil.copytree(ROOT / name, mim / name, ignore=shutil.ignore_patterns('__pycache__'))


class LinkMimFiles(editable_wheel):
    def _ensure_dist_info(self) -> None:
        super()._ensure_dist_info()
        mim = empty_folder(ROOT / PACKAGE / '.mim')
        for name in (*MIM_FOLDERS, MODEL_INDEX):
            (mim / name).symlink_to(Path('..', '..', name))
        # mim joins site-packages with this file's first line; an absolute path wins the join.
        top_level = Path(self.dist_info_dir, 'top_level.txt')
        top_level.write_text(f'{ROOT / PACKAGE}\n{top_level.read_text("utf-8")}', 'utf-8')


setup(cmdclass={'build_py': CopyMimFiles, 'editable_wheel': LinkMimFiles})
