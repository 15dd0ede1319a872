import shutil
from pathlib import Path

import pytest
from mmdet.apis import DetInferencer
from PIL import Image

from mmdet_incfew import InputError, detect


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
    assert sorted(path.as_posix() for path in Path('drawn').rglob('*.*')) == [
        'drawn/a/x.JPG',
        'drawn/b/x.JPG',
    ]
    assert Image.open('drawn/a/x.JPG').tobytes() != Image.open('photos/a/x.JPG').tobytes()
    with pytest.raises(InputError, match='would overwrite the images'):
        detect(rcnn_base, 'photos', out='photos')
    Path('photos/c.jpg').write_text('not an image')
    with pytest.raises(InputError, match=r'c\.jpg is missing or damaged'):
        detect(rcnn_base, 'photos')


def test_json_replaces_earlier_detections_but_not_labels(shapes, rcnn_base):
    image = shapes.with_suffix('') / '0000.jpg'
    for _ in range(2):
        detect(rcnn_base, image, json_file='found.json')
    Path('labels.json').write_text(shapes.read_text())
    with pytest.raises(InputError, match='not a list of detections'):
        detect(rcnn_base, image, json_file='labels.json')
    assert Path('labels.json').read_text() == shapes.read_text()
