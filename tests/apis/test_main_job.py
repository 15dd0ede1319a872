"""The manual's loop, at the command line. CI runs this file on each Python that we support."""

import json
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers import OLD, ROOT

from mmdet_incfew.datasets.shapes import write_shapes
from mmdet_incfew_cli import main

BLOCKS = re.findall(r'```bash\n(.*?)```', (ROOT / 'docs/correcting.md').read_text('utf-8'), re.S)
QUICKLY = ['--encoder', 'own', '--cfg-options', 'train_cfg.max_iters=4', 'branch.size=96']


def test_every_command_of_the_page_on_correcting_runs(rcnn_base, capsys):
    for seed, name in enumerate(('labels', 'val', 'photos')):
        write_shapes(Path(name, 'shapes.json'), 6, ['circle', 'star', 'cross'], seed=seed)
        labels = Path(name, 'shapes.json')
        labels.write_text(labels.read_text().replace('star', 'helmet').replace('cross', 'vest'))
    main(['add', str(rcnn_base), 'labels', '--out', 'v1', *QUICKLY])
    Path('false_alarms').mkdir()
    shutil.copy('photos/shapes/0000.jpg', 'false_alarms')
    commands = [shlex.split(line, comments=True) for each in BLOCKS for line in each.splitlines()]
    assert {each[1] for each in commands} == {
        'eval',
        'detect',
        'improve',
        'info',
        'rename',
        'remove',
    }
    for _, command, *arguments in commands:
        more = dict(improve=QUICKLY, detect=['--score-thr', '0.02']).get(command, [])
        main([command, *arguments, *more])
    capsys.readouterr()
    main(['info', 'v5', '--json'])
    assert json.loads(capsys.readouterr().out)['classes'] == [*OLD, 'hard hat']


@pytest.mark.skipif(bool(find_spec('onnxruntime')), reason='ONNX Runtime is installed')
def test_export_says_what_it_needs(rcnn_base):
    with pytest.raises(SystemExit, match=r'needs onnxruntime.*\[onnx\]'):
        main(['export', str(rcnn_base), '--out', 'model.onnx'])
    assert not Path('model.onnx').exists()
