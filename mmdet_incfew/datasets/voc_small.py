"""Makes voc-small: VOC 2007 trainval, shrunk so that experiments finish on a CPU."""

from pathlib import Path
from xml.etree import ElementTree

from PIL import Image
from rich.progress import track

from ..core import InputError
from ..core.files import read_text

LONG_SIDE = 320
VALIDATION_EVERY = 4
# The manual's figures were measured without these three; with them the split would differ.
LEFT_OUT = ('005042', '007284', '009623')


def make_voc_small(voc2007: Path, out: Path) -> None:
    """Writes `out/VOC2007` in the devkit's layout, with `small_train` and `small_val` lists."""
    if (voc2007 / 'VOC2007').is_dir():
        voc2007 /= 'VOC2007'
    listed = read_text(voc2007 / 'ImageSets/Main/trainval.txt').split()
    ids = [image_id for image_id in listed if image_id not in LEFT_OUT]
    root = out / 'VOC2007'
    if root.exists():
        raise InputError(f'{root} already exists. Remove it, or choose another folder.')
    files = [(f'JPEGImages/{i}.jpg', f'Annotations/{i}.xml') for i in ids]
    if missing := [name for pair in files for name in pair if not (voc2007 / name).is_file()]:
        raise InputError(f'{voc2007} lacks {len(missing)} of its files: {missing[0]}, ...')
    for folder in ('JPEGImages', 'Annotations', 'ImageSets/Main'):
        (root / folder).mkdir(parents=True)
    for image_name, xml_name in track(files, 'Shrinking'):
        with Image.open(voc2007 / image_name) as image:
            scale = min(LONG_SIDE / max(image.size), 1.0)
            size = (round(image.width * scale), round(image.height * scale))
            image.convert('RGB').resize(size, Image.Resampling.LANCZOS).save(root / image_name)
        annotation = ElementTree.parse(voc2007 / xml_name)
        _scale_annotation(annotation.getroot(), scale, size)
        annotation.write(root / xml_name)
    validation = set(ids[::VALIDATION_EVERY])
    for name, members in (('small_train', set(ids) - validation), ('small_val', validation)):
        (root / f'ImageSets/Main/{name}.txt').write_text(''.join(f'{i}\n' for i in sorted(members)))


def _scale_annotation(root: ElementTree.Element, scale: float, size: tuple[int, int]) -> None:
    for name, side in zip(('width', 'height'), size, strict=True):
        for element in root.iterfind(f'size/{name}'):
            element.text = str(side)
    for corner in root.iterfind('.//bndbox/*'):
        first_pixel = int(corner.tag.endswith('min'))  # Pixel 1 starts at 0.
        corner.text = str(round((float(corner.text or 0) - first_pixel) * scale) + first_pixel)
