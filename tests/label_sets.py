"""Small sets in each format. An image is 160x120, with a `block` at `BOX`."""

import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

BOX = [40, 30, 100, 90]
YOLO_ROW = '0 0.4375 0.5 0.375 0.5'


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, 'utf-8')


def photo(path, box=BOX, **options):
    """No two are alike."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(zlib.crc32(bytes(path))).integers(150, 200, (6, 8, 3), np.uint8)
    image = Image.fromarray(pixels).resize((160, 120))
    image.paste('red', tuple(box))
    image.save(path, **options)
    return path


def photos(folder, count, prefix=''):
    return [photo(f'{folder}/{prefix}{index}.jpg') for index in range(count)]


def voc(images, name='block', box=BOX, size=(160, 120), folder=None):
    tags = zip(('xmin', 'ymin', 'xmax', 'ymax'), box, strict=True)
    corners = ''.join(f'<{tag}>{value + 1}</{tag}>' for tag, value in tags)
    for image in images:
        write(
            Path(folder or image.parent, f'{image.stem}.xml'),
            f'<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>'
            f'<object><name>{name}</name><bndbox>{corners}</bndbox></object></annotation>',
        )


def yolo(images, row=YOLO_ROW):
    for image in images:
        parts = ('labels' if part == 'images' else part for part in image.parts)
        write(Path(*parts).with_suffix('.txt'), row)


def labelme(images, *shapes):
    shapes = shapes or [dict(shape_type='rectangle', points=[BOX[2:], BOX[:2]])]
    for image in images:
        listed = [dict(label='block') | shape for shape in shapes]
        write(image.with_suffix('.json'), json.dumps(dict(shapes=listed, imagePath=image.name)))


def coco(path, names, name='block', **fields):
    box = dict(category_id=1, bbox=[40, 30, 60, 60]) | fields
    images = [dict(id=i, file_name=str(n), width=160, height=120) for i, n in enumerate(names)]
    boxes = [dict(box, image_id=image['id']) for image in images]
    categories = [dict(id=1, name=name)]
    write(path, json.dumps(dict(images=images, annotations=boxes, categories=categories)))


def cvat(path, names, shape='<box label="block" xtl="40" ytl="30" xbr="100" ybr="90"/>'):
    images = ''.join(f'<image name="{n}" width="160" height="120">{shape}</image>' for n in names)
    write(path, f'<annotations>{images}</annotations>')
