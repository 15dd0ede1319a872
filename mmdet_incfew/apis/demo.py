"""Trains a tiny detector on generated shapes, then teaches it more through `mim train`."""

import shlex
from pathlib import Path

from ..core.owned_folder import OwnedFolder
from ..core.tables import format_table, percent
from ..datasets.shapes import SHAPES, write_shapes
from ..report.pictures import picture_checkpoints
from ..upstream.config_inheritance import CONFIG_FOLDERS
from .mim import Metrics, mim_arguments, run_mim

CONFIGS = CONFIG_FOLDERS['mmdet_incfew'].resolve() / 'demo'
STEPS = {'base': 'Base', 'step': '+ star, cross', 'shots': '+ diamond, 5 shots'}
PICTURED_IMAGES = 3
PICTURED_SCORE = 0.6


def run_demo(out: Path) -> None:
    with (folder := OwnedFolder(out)).writing():
        folder.claim(['before_after.png', *(f'{name}/**/*.*' for name in ('data', *STEPS))])
        _run(folder.path)


def _run(out: Path) -> None:
    data, names = out / 'data', list(SHAPES)
    write_shapes(data / 'base.json', 300, names[:3], seed=0)
    write_shapes(data / 'step.json', 300, names[:5], labelled=names[3:5], seed=1)
    write_shapes(data / 'shots.json', 40, seed=3)
    write_shapes(data / 'val.json', 100, seed=2)

    results: dict[str, Metrics] = {}
    options: dict[str, object] = {'data_root': data}
    for step, title in STEPS.items():
        arguments = mim_arguments(
            CONFIGS / f'faster-rcnn_tiny_shapes-{step}.py', out / step, options
        )
        print(f'{title}:\n  mim {shlex.join(arguments)}', flush=True)
        results[title] = run_mim(arguments, out / step)
        options['load_from'] = out / step

    rows = [
        (name, *(percent(each.get(f'AP/{name}')) for each in results.values())) for name in names
    ]
    print(f'\nAP50 on 100 new images:\n{format_table(("Class", *results), rows)}')
    images = sorted((data / 'val').iterdir())[:PICTURED_IMAGES]
    checkpoints = {title: out / step for step, title in STEPS.items()}
    picture_checkpoints(checkpoints, images, PICTURED_SCORE, out / 'before_after.png')
