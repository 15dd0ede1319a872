import json
from pathlib import Path

import pytest
import torch
from helpers import QUICK
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmdet_incfew import InputError, add_classes, detect
from mmdet_incfew.branch.boxes import area, centres
from mmdet_incfew.branch.guessing import guessed_truth
from mmdet_incfew.branch.planning import tiles_an_image
from mmdet_incfew.branch.postprocess import joined_tiles
from mmdet_incfew.branch.settings import Joining, Look, Rivalry, StepSettings
from mmdet_incfew.branch.tiles import Tiles, cut, fit_in, into_tiles
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core.detections import HIDDEN, Detections
from mmdet_incfew.datasets.shapes import write_shapes

LOOK = Look('any', 16, 24, (), 1, 1, tiles=(80, 40))
SIDES = st.integers(1, 300)


@given(SIDES, SIDES)
def test_a_tile_shows_its_place_and_their_number_follows_the_pixels(height, width):
    ticks = ((torch.arange(side) + 0.5) / side for side in (width, height))
    tiles, places = cut(torch.stack(torch.meshgrid(*ticks, indexing='xy')), LOOK.view)
    torch.testing.assert_close(tiles.mean(dim=(2, 3)), centres(places), atol=0.03, rtol=0)
    assert places[0].tolist() == [0, 0, 1, 1] and (area(places).diff() <= 1e-6).all()
    assert len(tiles) == tiles_an_image([dict(height=height, width=width)], LOOK)
    assert len(tiles) <= 2 + 2 * (height / 30 + 1) * (width / 30 + 1)


@given(st.floats(0, 0.85), st.floats(0, 0.85), st.floats(0.02, 0.15))
def test_an_object_that_every_tile_reports_comes_out_once_and_whole(x, y, side):
    _, places = cut(torch.zeros(1, 200, 200), LOOK.view)
    true = torch.tensor([[[x, y, x + side, y + side]]])
    boxes = into_tiles(true, places)
    seen = area(boxes.clamp(0, 1)) > 0
    found = Detections(boxes.clamp(0, 1), torch.where(seen, 0.9, HIDDEN), seen.long() * 0)
    settings = StepSettings(('a',), LOOK, None, None, Rivalry(True), Joining(20))
    joined = joined_tiles(found, Tiles(None, places, [len(places)]), settings)
    (shown,) = joined.boxes[joined.scores > 0.3]
    torch.testing.assert_close(shown, true[0, 0], atol=1e-3, rtol=0)
    assert fit_in(boxes).any()


def test_small_objects_in_large_images_are_learned_in_tiles(rcnn_base, encoder_file, monkeypatch):
    monkeypatch.setattr('mmdet_incfew.branch.planning.TILE_CELLS', 8)
    monkeypatch.setattr('mmdet_incfew.branch.planning.TILED_FROM', 10)
    write_shapes(Path('stars.json'), 6, ['star'], size=96, seed=1)
    content = json.loads(Path('stars.json').read_text())
    for entry in content['images']:
        file = Path('stars', Path(entry['file_name']).name)
        canvas = Image.new('RGB', (400, 300))
        canvas.paste(Image.open(file), (250, 150))
        canvas.save(file)
        entry.update(width=400, height=300)
    for box in content['annotations']:
        box['bbox'][:2] = box['bbox'][0] + 250, box['bbox'][1] + 150
    Path('stars.json').write_text(json.dumps(content))
    options = dict(
        encoder=encoder_file, cfg_options={'train_cfg.max_iters': 80, 'branch.most_views': 12}
    )
    report = add_classes(rcnn_base, 'stars.json', 'out', recipe='frozen', **options)
    assert 'tiles' in ' '.join(report['reasons']) and report['means']['new']['ap50'] > 0.2
    assert read_checkpoint('out').weights['steps.step1.templates.counts'] == len(
        content['annotations']
    )
    old = [box for box in detect('out', 'stars') if box['label'] != 'star']
    assert [box['score'] for box in old] == pytest.approx(
        [box['score'] for box in detect(rcnn_base, 'stars')], abs=1e-5
    )


def test_unsure_guesses_are_ignored_and_an_object_gets_one():
    boxes = torch.tensor([[0, 0, 0.2, 0.2]] * 2 + [[0.5, 0.5, 0.7, 0.7], [0.8, 0.8, 1, 1]])
    found = Detections(
        boxes[None], torch.tensor([[0.5, 0.9, 0.2, 0.05]]), torch.tensor([[0, 1, 0, 0]])
    )
    assert guessed_truth(found).labels.tolist() == [[1, -2, -1]]


def test_unlabelled_images_are_learned_from_but_never_those_of_another_set(
    rcnn_base, shapes, monkeypatch
):
    monkeypatch.setattr('mmdet_incfew.branch.guessing.SURE', 0.01)
    monkeypatch.setattr('mmdet_incfew.branch.guessing.UNSURE', 0.01)
    write_shapes(Path('all/stars.json'), 4, ['star'], seed=1)
    write_shapes(Path('all/val.json'), 3, ['star'], seed=2)
    write_shapes(Path('all/more.json'), 5, ['star'], seed=3)
    options = dict(
        val='all/val.json', encoder='own', cfg_options={**QUICK, 'train_cfg.max_iters': 8}
    )
    with pytest.raises(InputError, match='other sets too'):
        add_classes(rcnn_base, 'all/stars.json', 'out', unlabelled='all/val', **options)
    report = add_classes(rcnn_base, 'all/stars.json', 'out', unlabelled='all', **options)
    assert 'labels 5 more' in ' '.join(report['reasons']) and report['model_labelled']['star'] > 0
    assert 'That took the mean AP50 from' in report['summary'][1]
    assert not list(Path('out/run').glob('*.pth'))
