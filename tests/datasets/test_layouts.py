"""One small set, in each format and folder layout that tools export."""

import shutil
from pathlib import Path

import pytest
from helpers import named_boxes, write_coco, write_voc
from PIL import Image

from mmdet_incfew.core import InputError
from mmdet_incfew.datasets import AnnotationDataset

EXPECTED = [('no', [10, 20, 50, 60]), ('hot dog', [0, 0, 100, 80])]
LINES = '1 0.3 0.5 0.4 0.5\n0 0.5 0.5 1 1\n'
NAMES = 'hot dog\nno\n'


def lay_out(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new('RGB', (100, 80)).save(name)
        else:
            Path(name).write_bytes(text.encode())


def only_boxes(path, **kwargs):
    dataset = AnnotationDataset(path, **kwargs)
    assert Path(dataset.get_data_info(0)['img_path']).is_file()
    (boxes,) = named_boxes(dataset).values()
    return boxes


YOLO = {
    'labelimg': {'d/1.png': None, 'd/1.txt': LINES, 'd/classes.txt': NAMES},
    'cvat': {
        'd/obj_train_data/1.jpg': None,
        'd/obj_train_data/1.txt': LINES,
        'd/obj.names': NAMES,
        'd/train.txt': 'x',
    },
    'label-studio': {
        'd/images/1.jpg': None,
        'd/labels/1.txt': LINES,
        'd/classes.txt': NAMES,
        'd/notes.json': '{}',
    },
    'roboflow': {
        'd/train/images/1.jpg': None,
        'd/train/labels/1.txt': LINES,
        'd/valid/images/2.jpg': None,
        'd/data.yaml': 'train: ../train/images\nval: ../valid/images\nnames: [hot dog, no]',
    },
    'ultralytics': {
        'd/images/train/1.jpg': None,
        'd/labels/train/1.txt': '\ufeff1 0.1 0.25 0.5 0.25 0.3 0.75\r\n\r\n0.0\t0.5 0.5 1 1 0.9',
        'd/images/val/2.jpg': None,
        'd/data.yaml': 'path: /gone\ntrain: images/train\nnames:\n  1: no\n  0: hot dog',
    },
}


@pytest.mark.parametrize('tool', YOLO)
def test_yolo(tool):
    lay_out(YOLO[tool])
    for path in ['d', *(name for name in YOLO[tool] if name.endswith(('.yaml', '.names')))]:
        assert only_boxes(path) == EXPECTED


def test_voc_and_coco_give_the_same_boxes():
    write_voc(
        Path('devkit'), {'1': [(name, [corner + 1 for corner in box]) for name, box in EXPECTED]}
    )
    lay_out(
        {
            'devkit/SegmentationClass/1.png': None,
            'labelimg/1.PNG': None,
            'kaggle/images/1.png': None,
        }
    )
    shutil.copy('devkit/Annotations/1.xml', 'labelimg')
    shutil.copytree('devkit/Annotations', 'kaggle/annotations')
    boxes = [(1, 5, [10, 20, 40, 40]), (1, 2, [0, 0, 100, 80])]
    for name in (
        'roboflow/train/_annotations.coco.json',
        'coco/annotations/instances_train2017.json',
    ):
        write_coco(Path(name), {2: 'hot dog', 5: 'no'}, boxes)
    write_coco(Path('coco/annotations/instances_val2017.json'), {2: 'other'}, boxes[1:])
    lay_out(
        {'roboflow/train/1.jpg': None, 'coco/train2017/1.jpg': None, 'coco/val2017/1.jpg': None}
    )
    for path in ('devkit', 'labelimg', 'kaggle', 'roboflow', 'coco'):
        assert only_boxes(path) == EXPECTED
    assert only_boxes('coco', test_mode=True) == [('other', [0, 0, 100, 80])]


@pytest.mark.parametrize(
    ('files', 'message'),
    [
        ({'d/1.txt': '2 0.5 0.5 1 1'}, r'1\.txt, line 1: class 2 is not among the 2 names'),
        ({'d/1.txt': '\n0 50 40 20 20'}, 'line 2: .* not pixels'),
        ({'d/1.txt': '0 0,5 0,5 1 1'}, 'line 1: .*0,5'),
        ({'d/1.txt': '0 0.5 0.5'}, 'line 1: expected'),
        ({'d/classes.txt': 'a\n\nb'}, 'empty name'),
    ],
)
def test_bad_yolo_files_are_named(files, message):
    lay_out(YOLO['labelimg'] | files)
    with pytest.raises(InputError, match=message):
        AnnotationDataset('d')


def test_labels_without_an_image_are_counted(logged):
    lay_out(YOLO['labelimg'] | {'d/gone.txt': LINES})
    assert only_boxes('d') == EXPECTED
    assert '1 label files with no image (d/gone.txt)' in logged[-1]
