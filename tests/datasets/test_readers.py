import json

import numpy as np
import pytest
from helpers import LOAD, named_boxes, write_coco, write_voc
from mmdet.datasets import CocoDataset, VOCDataset
from PIL import Image

from mmdet_incfew.core import InputError
from mmdet_incfew.datasets import AnnotationDataset
from mmdet_incfew.datasets.voc_small import make_voc_small

IMAGES = {
    'a': [('cat', (11, 21, 51, 61)), ('dog', (1, 1, 31, 31), 1)],
    'b': [('dog', (6, 6, 16, 26))],
}
EXPECTED = {
    'a': [('cat', [10, 20, 50, 60]), ('dog', [0, 0, 30, 30])],
    'b': [('dog', [5, 5, 15, 25])],
}


def test_clean_files_read_as_mmdet_reads_them(tmp_path, shapes):
    id_list = str(write_voc(tmp_path / 'VOC', IMAGES))
    names = dict(classes=('dog', 'cat'))
    stock_voc = VOCDataset(ann_file=id_list, data_prefix=dict(sub_data_root='VOC'), metainfo=names)
    ours = AnnotationDataset(str(shapes))
    stock_coco = CocoDataset(ann_file=str(shapes), data_prefix=dict(img=''), metainfo=ours.metainfo)
    for own, stock in ((AnnotationDataset(id_list, metainfo=names), stock_voc), (ours, stock_coco)):
        assert len(own) == len(stock)
        for index in range(len(own)):
            assert own.get_data_info(index)['instances'] == stock.get_data_info(index)['instances']


@pytest.mark.parametrize(
    'text',
    ['\ufeffa\r\nb\r\n', '\na\n\n b \n', 'a  1\nb -1', 'C:\\data\\a.jpg\n/x/b.jpg', 'a\nb\na'],
)
def test_id_lists_as_people_save_them(tmp_path, text):
    id_list = write_voc(tmp_path, IMAGES)
    id_list.write_bytes(text.encode())
    dataset = AnnotationDataset(str(id_list))
    assert (len(dataset), named_boxes(dataset)) == (2, EXPECTED)


@pytest.mark.parametrize(
    ('old', 'new'),
    [
        ('<width>100', '<width>100.0'),
        ('<width>100', '<width>0'),
        ('<difficult>0', '<difficult>Unspecified'),
        ('<name>dog', '<name> Dog '),
        ('<xmin>11</xmin><ymin>21</ymin><xmax>51', '<xmin>51</xmin><ymin>21</ymin><xmax>11'),
        ('<annotation>', '\ufeff<?xml version="1.0" encoding="utf-8"?>\n<annotation>'),
    ],
)
def test_xml_as_tools_write_it(tmp_path, old, new):
    write_voc(tmp_path, IMAGES)
    (tmp_path / 'JPEGImages/a.jpg').rename(tmp_path / 'JPEGImages/a.JPG')
    file = tmp_path / 'Annotations/a.xml'
    file.write_text(file.read_text().replace(old, new), 'utf-8')
    dataset = AnnotationDataset(str(tmp_path), metainfo=dict(classes=['cat', 'dog']))
    assert named_boxes(dataset) == EXPECTED
    assert dataset.get_data_info(0)['img_path'].endswith('a.JPG')


def test_every_dropped_box_is_counted(tmp_path, logged):
    boxes = [
        (1, 7, [0, 0, 0, 9]),
        (1, 7, [200, 0, 9, 9]),
        (1, 7, [90, 0, 20, 9]),
        (1, 3, [0, 0, 9, 9]),
    ]
    path = write_coco(tmp_path / 'a.json', {3: 'dog', 7: 'Cat'}, boxes)
    dataset = AnnotationDataset(str(path), metainfo=dict(classes='cat'))
    assert named_boxes(dataset) == {1: [('cat', [90, 0, 100, 9])]}
    for count in ('no area inside the image (2)', 'clipped to the image (1)', 'dog (1)'):
        assert count in logged[-1]


def test_coco_labels_follow_names_without_area_or_iscrowd(tmp_path):
    path = write_coco(tmp_path / 'a.json', {1: 'star', 2: 'cat'}, [(1, 1, [0, 0, 9, 9])])
    content = json.loads(path.read_text())
    content['annotations'] = [dict(image_id='1', category_id=1, bbox=['0', 0, 9, 9])]
    path.write_text(json.dumps(content), 'utf-8-sig')
    dataset = AnnotationDataset(str(path), metainfo=dict(classes=['cat', 'dog', 'star']))
    assert dataset.get_cat_ids(0) == [2]


@pytest.mark.parametrize(
    ('name', 'text', 'message'),
    [
        ('a.json', '{"images": [', 'not valid JSON'),
        ('a.json', '[]', 'not a COCO file'),
        ('a.json', '{"images": [], "categories": [{"id": 3, "name": null}]}', '3 has no name'),
        ('a.json', '{"images": [{"id": 1}], "categories": []}', 'file_name'),
        (
            'a.json',
            '{"images": [], "categories": [], "annotations": [{"image_id": 4, "category_id": 1}]}',
            'image_id 4',
        ),
        ('ImageSets/Main/a.txt', 'a\nzebra', "'zebra', which has no XML"),
        ('a.csv', '', 'is not a COCO'),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, text, message):
    write_voc(tmp_path, IMAGES)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f'{name}.*{message}'):
        AnnotationDataset(name, str(tmp_path))


@pytest.mark.parametrize(('size', 'white_corner'), [((100, 80), (0, 0)), ((80, 100), (0, 79))])
def test_the_declared_size_tells_which_way_up_a_photo_was_labelled(tmp_path, size, white_corner):
    write_voc(tmp_path, {'a': IMAGES['b']}, size)
    pixels = np.zeros((80, 100, 3), np.uint8)
    pixels[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown turned a quarter to the right.
    Image.fromarray(pixels).save(tmp_path / 'JPEGImages/a.jpg', exif=exif)
    image = AnnotationDataset(str(tmp_path), pipeline=LOAD)[0]['inputs'][0]
    assert image.shape == size[::-1]
    assert image[white_corner] > 200


def test_an_image_resized_after_labelling_is_named(tmp_path):
    write_voc(tmp_path, IMAGES, (200, 160))
    with pytest.raises(InputError, match=r'a\.jpg is 100x80, but its annotation says 200x160'):
        AnnotationDataset(str(tmp_path), pipeline=LOAD)[0]


def test_voc_small_scales_images_and_boxes_together(tmp_path):
    root = tmp_path / 'VOCdevkit/VOC2007'
    write_voc(root, {f'00{i}': [('cat', (101, 201, 300, 400))] for i in range(5)}, (640, 480))
    for image in (root / 'JPEGImages').iterdir():
        Image.new('RGB', (640, 480)).save(image)
    make_voc_small(root.parent, tmp_path / 'small')
    val = AnnotationDataset('small/VOC2007/ImageSets/Main/small_val.txt', pipeline=LOAD)
    assert named_boxes(val) == {i: [('cat', [50, 100, 149, 199])] for i in ('000', '004')}
    assert val[0]['inputs'].shape == (3, 240, 320)
    assert len(AnnotationDataset('small/VOC2007/ImageSets/Main/small_train.txt')) == 3
    with pytest.raises(InputError, match='already exists'):
        make_voc_small(root, tmp_path / 'small')
