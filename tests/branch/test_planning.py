import pytest

from mmdet_incfew.branch import planning
from mmdet_incfew.core import ClassList


def lessons(images, side=640, labels=range(3)):
    """Each image is a list of (label, x, width) square boxes."""
    records = [
        dict(
            img_path=str(index),
            width=side,
            height=side,
            instances=[
                dict(bbox_label=n, bbox=[x, 0, x + w, w], ignore_flag=0) for n, x, w in boxes
            ],
        )
        for index, boxes in enumerate(images)
    ]
    return planning.lessons_of(records * 2, labels, labels, seed=0)


@pytest.mark.parametrize(
    ('side', 'smallest', 'scale'),
    [
        (640, 200, (20, ())),
        (640, 115, (28, ())),
        (600, 9, (32, ())),
        (340, 9, (24, ())),
        (90, 9, (16, ())),
        (4000, 1000, (20, ())),
        (4000, 100, (24, (1920, 960, 480))),
    ],
)
def test_the_scale_follows_the_smallest_class_as_far_as_there_are_pixels(side, smallest, scale):
    images = [[(0, 0, side / 2)]] * 9 + [[(1, 0, smallest)]]
    assert planning.choose_scale(lessons(images, side), 14) == scale


def test_tiny_objects_are_enlarged_and_need_no_coarser_tiles():
    assert planning.choose_scale(lessons([[(0, 0, 14)]], 2000), 14) == (24, (168,))
    assert planning.choose_scale(lessons([[(0, 0, 14)]], 2000), 14, largest_side=400) == (28, ())


def test_any_first_few_images_hold_every_class_and_backgrounds_are_limited():
    found = lessons([[(0, 0, 9)]] * 50 + [[(1, 0, 9)], [(2, 0, 9)]] + [[]] * 500)
    assert sorted(label for lesson in found[:3] for label in lesson.labels) == [0, 1, 2]
    assert len(found) == 52 + planning.FEWEST_BACKGROUNDS


def test_a_tenth_is_held_back_but_none_of_a_rare_class_or_a_small_set():
    plain, held = planning.hold_back(lessons([[(0, 0, 9)]] * 100 + [[(0, 0, 9), (1, 20, 9)]] * 19))
    assert (len(plain), [each.labels for each in held]) == (109, [[0]] * 10)
    assert not planning.hold_back(lessons([[(0, 0, 9)]] * 30))[1]


def test_classes_overlap_if_they_often_do():
    images = [[(0, 0, 50), (1, 2, 50), (2, 100, 50)]] * 60 + [[(0, 0, 50), (2, 0, 50)]] * 2
    classes = ClassList(['person', 'worker', 'cone'])
    assert planning.overlapping_classes(lessons(images), classes, [1, 2]) == (('person', 'worker'),)
