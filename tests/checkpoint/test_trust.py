"""A checkpoint is data, and so is what we write about it."""

import math
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT
from hypothesis import HealthCheck, example, given, settings, strategies
from mmdet.registry import MODELS
from mmengine import load
from mmengine.config import Config

from mmdet_incfew import InputError, add_classes, detect
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.checkpoint.detector_file import DetectorFile
from mmdet_incfew.checkpoint.model_zoo import zoo_config
from mmdet_incfew.core.config_text import config_text, parse_config
from mmdet_incfew.core.config_tree import walk
from mmdet_incfew.upstream.config_inheritance import CONFIG_FOLDERS

RELEASED = ROOT / 'tests/checkpoint/released'
IMAGE = RELEASED / '0.png'
CODE = "open('marker', 'w').close()"
PIECES = [CODE, *'\'"\\\n\r\0{}$ #é\u212a\ud800', '{{fileDirname}}', '{{$HOME:x}}', '{{_base_.a}}']
TEXTS = strategies.lists(strategies.sampled_from([*PIECES, 'a', 'class', 'None'])).map(''.join)
LEAVES = TEXTS | strategies.integers() | strategies.floats(allow_nan=False) | strategies.booleans()
TREES = strategies.recursive(
    LEAVES | strategies.none(),
    lambda inner: (
        strategies.lists(inner)
        | strategies.lists(inner).map(tuple)
        | strategies.dictionaries(TEXTS | strategies.integers(), inner)
    ),
    max_leaves=12,
)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TREES)
@example({f"' + str({CODE}) + '": (-math.inf,), '\u212a': 1})
def test_a_config_comes_back_equal_from_our_writer(tree):
    config = dict(model=tree)
    assert parse_config(config_text(config)) == config
    Config(config).dump('config.py')
    assert Config.fromfile('config.py').to_dict() == config
    assert not Path('marker').exists()


def test_a_config_reads_as_mmengine_wrote_it():
    text = read_checkpoint(RELEASED / 'format2-frozen.pth').meta['cfg']
    assert parse_config(text) == Config.fromstring(text, '.py').to_dict()
    assert parse_config(f'import os\na = {CODE}\nb = 1\nc = {{1}}') == dict(b=1)


def edited(change, name='format2-paper-fsoic', to='model.pth'):
    content = read_checkpoint(RELEASED / f'{name}.pth').content
    cfg = Config(parse_config(content['meta']['cfg']))
    change(cfg, content)
    content['meta']['cfg'] = cfg.pretty_text
    Path(to).parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, to)
    return to


HOSTILE = {
    'CameraMotionCompensation': {
        'model.train_cfg.rcnn.assigner': dict(type='CameraMotionCompensation', warp_mode=CODE)
    },
    'os.mkdir': {'model.neck': dict(_delete_=True, type='os.mkdir', path='marker')},
    'marker': {'model.test_cfg.rcnn.nms.type': CODE},
    'RandomResize': {'test_dataloader.dataset.pipeline.1.type': 'RandomResize'},
    'os.makedirs': {'model.neck.padding_mode': 'os.makedirs'},
    "'type'": {'model.neck': [('type', 'print')]},
    'LAD': {'model.type': 'LAD', 'model.teacher_config': 'a/run'},
    'other': {'model._scope_': 'other'},
}


@pytest.mark.parametrize('name', HOSTILE)
def test_an_embedded_config_may_name_only_parts_of_a_detector(name):
    model = edited(lambda cfg, _: cfg.merge_from_dict(HOSTILE[name]))
    with pytest.raises(InputError, match=f'{name}.*not a known part'):
        detect(model, IMAGE)
    assert not Path('marker').exists()


def test_a_config_that_the_user_gives_may_name_more(shapes):
    changes = {
        'test_dataloader.dataset.pipeline.1': dict(type='RandomResize', scale=[(96, 96)] * 2)
    }
    model = edited(lambda cfg, _: cfg.merge_from_dict(changes))
    Path('vouched.py').write_text(read_checkpoint(model).meta['cfg'])
    options = dict(classes='cross', encoder='own', no_train=True)
    add_classes(model, shapes, 'out', config='vouched.py', **options)
    assert detect('out', IMAGE, config='out/config.py')


def test_a_layer_that_the_users_program_registered_is_allowed(monkeypatch):
    mine = type('MyNeck', (MODELS.get('AttentionFPN'),), dict(__module__='my_project'))
    monkeypatch.setitem(MODELS.module_dict, 'MyNeck', mine)
    assert detect(edited(lambda cfg, _: cfg.model.neck.update(type='MyNeck')), IMAGE)


@pytest.mark.parametrize(
    'name',
    [
        'dino/dino-4scale_r50_8xb2-12e_coco.py',
        'yolox/yolox_s_8xb8-300e_coco.py',
        'detectors/detectors_cascade-rcnn_r50_1x_coco.py',
        'cornernet/cornernet_hourglass104_8xb6-210e-mstest_coco.py',
    ],
)
def test_mmdets_own_configs_are_allowed(name):
    cfg = Config.fromfile(CONFIG_FOLDERS['mmdet'] / name)
    classes = [str(number) for number in range(80)]
    meta = dict(cfg=cfg.pretty_text, dataset_meta=dict(classes=classes))
    torch.save(dict(state_dict=dict(w=torch.ones(1)), meta=meta), 'model.pth')
    assert DetectorFile.open('model.pth').model.type == cfg.model.type


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv('TORCH_HOME', 'torch')
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    handler = partial(SimpleHTTPRequestHandler, directory=os.path.abspath('site'))
    with ThreadingHTTPServer(('127.0.0.1', 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f'http://127.0.0.1:{server.server_port}'
        server.shutdown()


def test_urls_of_one_file_name_stay_apart(site):
    for name in 'ab':
        edited(lambda _, content, n=name: content['meta'].update(note=n), to=f'site/{name}/m.pth')
    assert [read_checkpoint(f'{site}/{name}/m.pth').meta['note'] for name in 'aba'] == list('aba')


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize('call', [(os.mkdir, ('marker',)), (getattr, ('text', '__class__'))])
def test_a_pickle_runs_nothing_from_a_file_or_a_url(call, site, monkeypatch):
    edited(lambda _, content: content.update(extra=Calls(*call)), to='site/bad.pth')
    monkeypatch.setenv('TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD', '1')
    for location in ('site/bad.pth', f'{site}/bad.pth'):
        with pytest.raises(InputError, match=r'bad\.pth'):
            read_checkpoint(location)
    assert not Path('marker').exists()


def test_the_programs_own_allow_list_stays():
    with torch.serialization.safe_globals([np.ndarray]):
        before = set(torch.serialization.get_safe_globals())
        read_checkpoint(RELEASED / 'format1.pth')
        assert set(torch.serialization.get_safe_globals()) == before


@pytest.mark.parametrize(
    ('name', 'part'),
    [('no-train', '.few.'), ('paper-fsoic', '.gates.'), ('paper-fsoic', '.templates.')],
)
def test_a_file_that_lacks_tensors_of_its_own_model_is_refused(name, part):
    def cut(_, content):
        content['state_dict'] = {k: v for k, v in content['state_dict'].items() if part not in k}

    with pytest.raises(InputError, match=f'not whole.*{part}'):
        detect(edited(cut, f'format2-{name}'), IMAGE)


def test_too_many_names_for_the_head_give_way_to_the_configs():
    def rename(_, content):
        content['meta'].pop('incfew')
        content['meta']['dataset_meta']['classes'] = list('abcdefg')

    model = edited(rename)
    with pytest.raises(InputError, match='7 class names for a head of 4'):
        detect(model, IMAGE)
    Path('right.py').write_text(read_checkpoint(model).meta['cfg'])
    assert detect(model, IMAGE, config='right.py') == detect(
        RELEASED / 'format2-paper-fsoic.pth', IMAGE
    )


def test_zoo_files_are_known_by_name():
    for family in ('objects365', 'gn+ws'):
        listed = walk(load(CONFIG_FOLDERS['mmdet'] / family / 'metafile.yml'))
        weights = next(model['Weights'] for model in listed if 'Weights' in model)
        assert zoo_config(weights).parent.name == family
    assert zoo_config('ssd512_voc0712_20220320_194717-03cefefe.pth').name == 'ssd512_voc0712.py'
    assert zoo_config('ssd512_voc0712.pth') is None
