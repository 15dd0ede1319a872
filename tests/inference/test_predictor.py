import pytest
import torch
from PIL import Image

from mmdet_incfew.core import InputError
from mmdet_incfew.inference import Predictor


def test_a_result_does_not_depend_on_the_other_images(shapes, rcnn_base):
    paths = []
    for index, file in enumerate(sorted(shapes.with_suffix('').iterdir())[:6]):
        paths.append(f'{index}.png')
        Image.open(file).crop((0, 0, 128, 64) if index % 2 else (0, 0, 60, 128)).save(paths[-1])
    predictor = Predictor(rcnn_base, batch_size=4)
    together = list(predictor.predict(paths))
    assert any(len(found.boxes) for found in together)
    for path, found in zip(paths, together, strict=True):
        torch.testing.assert_close(found, next(predictor.predict([path])), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ('fitting', 'expected'), [(0.5, [1] * 16), (3, [3] * 5 + [1]), (99, [8, 8])]
)
def test_a_cpu_takes_fewer_large_images(
    fitting, expected, shapes, yolo_base, batch_sizes, monkeypatch
):
    monkeypatch.setattr('mmdet_incfew.inference.batches.CPU_BATCH_PIXELS', int(fitting * 64 * 64))
    list(Predictor(yolo_base, device='cpu').predict(sorted(shapes.with_suffix('').iterdir())))
    assert batch_sizes == expected


def test_a_damaged_image_is_named(rcnn_base, tmp_path):
    (tmp_path / 'bad.jpg').write_text('not an image')
    with pytest.raises(InputError, match=r'bad\.jpg is missing or damaged'):
        list(Predictor(rcnn_base).predict(['bad.jpg']))
