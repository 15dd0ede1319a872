import json
import shutil
from pathlib import Path

import pytest
from mmdet.apis import DetInferencer
from PIL import Image

from mmdet_incfew import InputError, detect
from mmdet_incfew.core import ClassList
from mmdet_incfew.report.captions import captions_for
from mmdet_incfew_cli import main


def test_boxes_are_mmdets_own_in_the_images_pixels(shapes, rcnn_base):
    Image.open(shapes.with_suffix('') / '0000.jpg').resize((400, 300)).save('large.png')
    theirs = DetInferencer(weights=rcnn_base, show_progress=False)('large.png')['predictions'][0]
    ours = detect(rcnn_base, 'large.png')
    assert ours and list(ours[0]) == ['image', 'label', 'score', 'bbox']
    assert [box['bbox'] for box in ours] == [
        pytest.approx(box, abs=0.05) for box in theirs['bboxes']
    ]


def test_a_threshold_replaces_the_models_own_in_both_directions(shapes, rcnn_base):
    image = shapes.with_suffix('') / '0000.jpg'
    scores = [box['score'] for box in detect(rcnn_base, image)]
    assert len(detect(rcnn_base, image, score_thr=0.001)) > len(scores)
    assert [box['score'] for box in detect(rcnn_base, image, score_thr=scores[1])] == scores[:2]


def test_folders_are_mirrored_and_images_never_overwritten(shapes, rcnn_base):
    for name in ('photos/a/x.JPG', 'photos/b/x.JPG', 'photos/b/._x.JPG'):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(shapes.with_suffix('') / '0000.jpg', name)
    detect(rcnn_base, 'photos', out='drawn', score_thr=0.05)
    assert sorted(path.as_posix() for path in Path('drawn').rglob('[!.]*.*')) == [
        'drawn/a/x.JPG',
        'drawn/b/x.JPG',
    ]
    assert Image.open('drawn/a/x.JPG').tobytes() != Image.open('photos/a/x.JPG').tobytes()
    with pytest.raises(InputError, match='would overwrite the images'):
        detect(rcnn_base, 'photos', out='photos')


def test_json_replaces_earlier_detections_but_not_labels(shapes, rcnn_base):
    image = shapes.with_suffix('') / '0000.jpg'
    for _ in range(2):
        detect(rcnn_base, image, json_file='found.json')
    Path('labels.json').write_text(shapes.read_text())
    with pytest.raises(InputError, match='not a list of detections'):
        detect(rcnn_base, image, json_file='labels.json')
    assert Path('labels.json').read_text() == shapes.read_text()


def test_bad_images_are_named_and_the_others_keep_their_own_results(shapes, rcnn_base, capsys):
    shutil.copytree(shapes.with_suffix(''), 'photos')
    shutil.copytree('photos', 'store')
    Path('photos/linked').symlink_to('../store')
    whole = detect(rcnn_base, 'photos')
    assert len({box['image'] for box in whole}) == 32 and not whole.skipped
    bad = ['photos/0000.jpg', 'photos/0007.jpg', 'photos/linked/0015.jpg']
    for size, name in zip((0, 700, 9), bad, strict=True):
        Path(name).write_bytes(Path(name).read_bytes()[:size])
    Path('photos/phone.HEIC').write_bytes(b'ftypheic')
    with pytest.raises(SystemExit) as stop:
        main(['detect', rcnn_base, 'photos', '--json', 'found.json', '--out', 'photos/drawn'])
    assert stop.value.code == 3
    named = capsys.readouterr().err
    assert all(name in named for name in (*bad, 'phone.HEIC'))
    found = json.loads(Path('found.json').read_text())
    kept = [box for box in whole if box['image'] not in bad]
    assert [box['image'] for box in found] == [box['image'] for box in kept]
    assert [box['score'] for box in found] == pytest.approx([b['score'] for b in kept], abs=1e-4)
    again = detect(rcnn_base, 'photos', out='photos/drawn')  # Its own drawings are no input.
    assert len(again.skipped) == 4 and len(list(Path('photos/drawn').rglob('*.jpg'))) == 29
    with pytest.raises(InputError, match='No image could be read'):
        detect(rcnn_base, bad)


@pytest.mark.parametrize('size', [(8192, 12), (3, 2000), (1, 1)])
def test_a_thin_image_runs(rcnn_base, size):
    Image.new('RGB', size).save('strip.png')
    assert not detect(rcnn_base, 'strip.png', out='drawn').skipped


def test_drawings_replace_only_drawings(shapes, rcnn_base):
    image = shapes.with_suffix('') / '0000.jpg'
    for threshold in (0.9, 0.05):
        detect(rcnn_base, image, out='album', score_thr=threshold)
    shutil.copy(image.with_name('0001.jpg'), 'album/0000.jpg')
    with pytest.raises(InputError, match=r'0000\.jpg: not ours'):
        detect(rcnn_base, image, out='album')
    assert Path('album/0000.jpg').read_bytes() == image.with_name('0001.jpg').read_bytes()


def test_a_name_that_no_font_has_becomes_a_number(capsys):
    captions, _ = captions_for(ClassList(['кошка', '\U000e0fff']))
    assert captions == ['кошка', '#2']
    assert '#2 is' in capsys.readouterr().err
