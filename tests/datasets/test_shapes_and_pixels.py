"""Boxes from every kind of shape, and pixels the way that they were labelled."""

from pathlib import Path

import numpy as np
import pytest
from label_sets import BOX, YOLO_ROW, coco, cvat, labelme, photo, photos, voc, write, yolo
from PIL import ExifTags, Image
from pycocotools import mask

from mmdet_incfew.core import ClassList, InputError
from mmdet_incfew.core.images import ends_early, read_pixels
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.report.pictures import load_pixels

OUTLINE = [[40, 30], [100, 30], [70, 90]]
FLAT = [number for point in OUTLINE for number in point]
FILLED = np.zeros((120, 160), np.uint8, order='F')
FILLED[30:90, 40:100] = 1
RLE = dict(size=[120, 160], counts=mask.encode(FILLED)['counts'].decode())
# Turned by 45 degrees, a square of side s reaches s / sqrt(2) from its centre.
SIDE = 30 * 2**0.5
SQUARE = [70 - SIDE / 2, 60 - SIDE / 2, SIDE, SIDE]


def pose(row, shape=''):
    yolo([Path('set/0.jpg')], f'{YOLO_ROW} {row}')
    write('set/data.yaml', f'names: [block]\n{shape}')


SHAPES = {
    'pose': lambda: pose('0.3 0.3 0.9 0.9', 'kpt_shape: [2, 2]'),
    'pose, not declared': lambda: pose('0.3 0.3 2 0 0 0'),
    'pose, all hidden': lambda: pose('0.3 0.3 1 0.5 0.6 1'),
    'coco, turned': lambda: coco(
        'set/a.json', ['0.jpg'], bbox=SQUARE, attributes=dict(rotation=45)
    ),
    'coco polygon': lambda: coco('set/a.json', ['0.jpg'], bbox=[], segmentation=[FLAT]),
    'coco mask': lambda: coco('set/a.json', ['0.jpg'], bbox=None, segmentation=RLE),
    'cvat polygon': lambda: cvat(
        'set/a.xml', ['0.jpg'], '<polygon label="a" points="40,30;100,30;70,90"/><tag label="b"/>'
    ),
    'cvat ellipse': lambda: cvat(
        'set/a.xml', ['0.jpg'], '<ellipse label="a" cx="70" cy="60" rx="30" ry="30" rotation="20"/>'
    ),
    'labelme circle': lambda: labelme(
        [Path('set/0.jpg')], dict(shape_type='circle', points=[[70, 60], [88, 84]])
    ),
    'labelme pieces': lambda: labelme(
        [Path('set/0.jpg')],
        dict(points=[[40, 30], [50, 30], [45, 40]], group_id=1),
        dict(points=[[100, 90], [90, 90], [95, 80]], group_id=1),
        dict(shape_type='point', points=[[5, 5]]),
    ),
}


@pytest.mark.parametrize('kind', SHAPES)
def test_a_shape_gives_its_box(kind):
    photo('set/0.jpg')
    SHAPES[kind]()
    found = read_annotations(['set'])
    assert [box['bbox'] for box in found.records[0]['instances']] == [BOX]
    assert found.changes.total() == (kind == 'labelme pieces')


def test_boxes_in_shares_are_refused_in_any_format():
    coco('coco/a.json', [photo('coco/0.jpg').name], bbox=[0.5, 0.5, 0.75, 0.9])
    voc(photos('voc', 1), box=[-0.75, -0.75, -0.4, -0.3])
    for folder in ('coco', 'voc'):
        with pytest.raises(InputError, match='shares of the image'):
            read_annotations([folder])


def test_names_are_text_and_match_across_separators():
    coco('a.json', ['0.jpg'], '\x1b[31mblock')
    with pytest.raises(InputError, match='control characters') as refusal:
        read_annotations(['a.json'])
    assert '\x1b' not in f'{refusal.value}{InputError(chr(27))}'
    assert ClassList(['stop sign', 'A-']).positions_in(ClassList(['A', 'Stop_Sign'])) == [1, None]
    both = ClassList(['stop sign', 'stop_sign'])  # As an earlier release could store them.
    assert (both + ClassList('stop-sign')).positions_in(both) == [0, 1]


def turned_photos(orientations, **labels):
    box = [10, 10, 60, 50]
    for orientation in orientations:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        voc([photo(f'set/{orientation}.jpg', box, exif=exif)], box=box, **labels)


def is_red_at_top_left(record):
    return load_pixels(record)[15:45, 15:55, 0].max() < 40


def test_a_quarter_turn_shows_how_the_other_photos_were_labelled():
    turned_photos([1, 2, 3, 4])
    found = read_annotations(['set'])
    assert found.notes[0].startswith('3 photo(s) have an EXIF turn')
    for size, expected in (((160, 120), [True] * 4), ((120, 160), [True, False, False, False])):
        turned_photos([6], size=size)
        found = read_annotations(['set'])
        assert list(map(is_red_at_top_left, found.records[:4])) == expected
        assert not found.notes


@pytest.mark.parametrize('suffix', ['png', 'tif'])
@pytest.mark.parametrize('bits', [10, 12, 14, 16])
def test_deep_grey_looks_like_8_bits(bits, suffix):
    grey = np.asarray(Image.open(photo('a.png')).convert('L'))
    Image.fromarray(grey.astype(np.uint16) << (bits - 8)).save(f'deep.{suffix}')
    assert (read_pixels(f'deep.{suffix}') == grey[..., None]).all()


def test_hot_pixels_narrow_ranges_and_floats_still_show_the_picture():
    grey = np.asarray(Image.open(photo('a.png')).convert('L'))
    hot = grey.astype(np.uint16) << 4
    hot[0, 0] = 65535
    for pixels in (hot, grey.astype(np.uint16) + 29000, grey.astype(np.float32) / 255):
        Image.fromarray(pixels).save('deep.tif')
        shown = read_pixels('deep.tif')[..., 0]
        assert shown.std() > 0.9 * grey.std()
        assert np.corrcoef(shown.ravel(), grey.ravel())[0, 1] > 0.99


def test_a_jpeg_may_lack_a_few_bytes_but_not_its_rows():
    file = photo('a.jpg')
    whole, content = read_pixels(file), file.read_bytes()
    file.write_bytes(content + b'a trailer')
    assert not ends_early(file)
    file.write_bytes(content[:-4])
    assert ends_early(file) and (read_pixels(file)[:96] == whole[:96]).all()
    file.write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(InputError, match='damaged'):
        read_pixels(file)
