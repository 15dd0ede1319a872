"""Images in memory, videos, and labels to correct."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from mmdet.visualization import DetLocalVisualizer
from PIL import Image

from mmdet_incfew import Detector, InputError, detect
from mmdet_incfew.core.videos import frames_of
from mmdet_incfew.datasets.readers import read_annotations


@pytest.fixture
def photos(shapes):
    return sorted(shapes.with_suffix('').iterdir())[:3]


@pytest.mark.filterwarnings('ignore:__array_wrap__')  # In mmengine's visualizer.
def test_arrays_are_blue_first_and_every_kind_of_image_agrees(grown, photos):
    detector, path = Detector(grown), photos[0]
    bgr, expected = cv2.imread(path), [box['score'] for box in detect(grown, path)]
    results = [
        detector(bgr),
        *detector([Image.open(path), path, cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA)]),
    ]
    for result in results:
        assert result.pred_instances.scores.tolist() == pytest.approx(expected, abs=1e-4)
    assert detector(bgr[..., ::-1]).pred_instances.scores.tolist() != pytest.approx(
        expected, abs=1e-4
    )
    assert detector([]) == [] and detector(bgr[..., 0]).ori_shape == bgr.shape[:2]
    painter = DetLocalVisualizer()
    painter.dataset_meta = detector.dataset_meta
    painter.add_datasample('', bgr, results[0], draw_gt=False, pred_score_thr=0)
    assert (painter.get_image() != bgr).any()
    for wrong in (bgr / 255, bgr.transpose(2, 0, 1), None):
        with pytest.raises(InputError, match='Expected an array'):
            detector(wrong)


def test_a_video_is_drawn_and_its_frames_are_numbered(rcnn_base, photos, capsys):
    height, width = cv2.imread(photos[0]).shape[:2]
    writer = cv2.VideoWriter('clip.avi', cv2.VideoWriter.fourcc(*'MJPG'), 5, (width, height))
    for photo in photos:
        writer.write(cv2.imread(photo))
    writer.release()
    Path('broken.mp4').write_bytes(b'no video')
    for _ in range(2):  # The second run replaces the first's files.
        streamed = []
        options = dict(out='drawn', json_file='boxes.json', score_thr=0.05, each=streamed.append)
        kept = detect(rcnn_base, ['clip.avi', 'broken.mp4'], **options)
    assert not kept and list(kept.skipped) == ['broken.mp4']
    assert json.loads(Path('boxes.json').read_text()) == streamed
    frames, drawn = list(frames_of('clip.avi')), list(frames_of('drawn/clip.avi'))
    for number, result in enumerate(Detector(rcnn_base, score_thr=0.05)(frames)):
        scores = [box['score'] for box in streamed if box['frame'] == number]
        assert scores and scores == pytest.approx(result.pred_instances.scores.tolist())
    assert len(drawn) == 3 and cv2.absdiff(drawn[2], frames[2]).max() > 100
    assert cv2.VideoCapture('drawn/clip.avi').get(cv2.CAP_PROP_FPS) == 5


@pytest.mark.parametrize('kind', ['coco', 'yolo', 'voc'])
def test_labels_read_back_equal(kind, grown, photos):
    turned = Image.Exif()
    turned[0x0112] = 6
    for folder, name in (('a', 'my photo.jpg'), ('b', 'my photo.jpg'), ('b', 'é.bmp')):
        Path('photos', folder).mkdir(parents=True, exist_ok=True)
        image = Image.open(photos[len(folder + name) % 3]).crop((0, 0, 90, 70))
        image.save(Path('photos', folder, name), **dict(exif=turned) if folder == 'a' else {})
    boxes = detect(grown, 'photos', out='photos/labels', labels=kind, score_thr=0.05)
    read = read_annotations(['photos/labels'])
    assert [(each['width'], each['height']) for each in read.records].count((70, 90)) == 1
    theirs = [
        (read.classes[b['bbox_label']], b['bbox']) for r in read.records for b in r['instances']
    ]
    ours = [
        (b['label'], b['bbox'])
        for b in boxes
        if min(np.subtract(b['bbox'][2:], b['bbox'][:2])) > 0.01
    ]
    assert len(read.records) == 3 and len(theirs) == len(ours) > 3
    for name, corners in ours:
        assert (name, pytest.approx(corners, abs=0.02)) in theirs
    assert {box['image'] for box in detect(grown, 'photos')} == {box['image'] for box in boxes}
    with pytest.raises(InputError, match='not empty'):
        detect(grown, 'photos', out='photos/labels', labels=kind)
