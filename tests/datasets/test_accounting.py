"""Which files make up a set and its parts, and that none goes unaccounted for."""

import os
import random
from pathlib import Path

import pytest
from label_sets import BOX, coco, cvat, labelme, photo, photos, voc, write, yolo

from mmdet_incfew.core import InputError
from mmdet_incfew.datasets.readers import read_annotations

NAMES = 'names: [block]\n'


def used(path, split='train', **options):
    """The images, from the test's folder. Each must have the one box."""
    records = read_annotations([path], split=split, **options).records
    assert all([box['bbox'] for box in record['instances']] == [BOX] for record in records)
    return [os.path.relpath(record['img_path']) for record in records]


def named(images):
    return list(map(str, images))


@pytest.mark.parametrize(
    'parts',
    [
        'train: [day/images, dusk/images]\nval: night/images',
        'train: [/content/x/day/images, C:\\x\\dusk\\images]\nvalid: /content/x/night/images',
        'train: [../day/images, ../dusk/images]\nval: ../night/images',
        'path: ../datasets/gone\ntrain: [day/images, dusk]\ntest: night/images',
        'train: lists/a.txt\nval: lists/b.txt',
        'train: .\nval: night/images',
    ],
)
@pytest.mark.parametrize('given', ['set', 'set/data.yaml'])
def test_a_yaml_decides_the_parts(parts, given):
    day, dusk, night = (photos(f'set/{name}/images', 2) for name in ('day', 'dusk', 'night'))
    yolo([*day, *dusk, *night, *photos('day/images', 1), *photos('night/images', 1)])
    write('set/lists/a.txt', '\n'.join(f'./{os.path.relpath(i, "set")}' for i in day + dusk))
    write('set/lists/b.txt', '\r\n'.join(f'/home/me/{image}' for image in night))
    write('set/data.yaml', f'{NAMES}{parts}')
    assert (used(given), used(given, 'val')) == (named(day + dusk), named(night))


def test_a_part_that_is_nowhere_is_named():
    yolo(photos('set/day/pictures', 1))
    write('set/data.yaml', f'{NAMES}train: day/pictures\nval: night/shots')
    assert len(used('set')) == 1
    with pytest.raises(InputError, match='lists night/shots for val'):
        used('set', 'val')


def test_darknets_lists_and_a_devkits_decide_the_parts():
    yolo(images := photos('dark/obj', 3))
    write('dark/obj.names', 'block')
    write('dark/obj.data', 'train = data/a.txt\nvalid = data/b.txt\nnames = data/obj.names')
    write('dark/a.txt', 'data/obj/0.jpg\ndata/obj/2.jpg')
    write('dark/b.txt', 'data/obj/1.jpg')
    assert (used('dark'), used('dark/obj.data', 'val')) == (named(images[::2]), [str(images[1])])
    voc(images := photos('kit/JPEGImages', 4), folder='kit/Annotations')
    for name, ids in dict(train='0\n1', val='2', trainval='0\n1\n2', test='3').items():
        write(f'kit/ImageSets/Main/{name}.txt', ids)
    assert (used('kit'), used('kit', 'val')) == (named(images[:2]), [str(images[2])])


def test_folder_names_mark_parts_only_in_pairs():
    for name in ('train', 'tram'):
        voc(photos(f'classes/{name}', 1), name)
        for part in ('Training', 'test'):
            voc(photos(f'both/{name}/{part}', 1), name)
    assert len(used('classes')) == 2
    for folder in ('a/train', 'a/X-val', 'a/train_aug', 'b/train', 'c'):
        voc(photos(f'cams/{folder}', 1))
    assert used('cams') == [f'cams/{f}/0.jpg' for f in ('a/train', 'a/train_aug', 'b/train')]
    assert '2 in folders of no part' in read_annotations(['cams']).files.describe()
    assert used('both') == ['both/train/Training/0.jpg', 'both/tram/Training/0.jpg']
    assert used('both', 'val') == ['both/train/test/0.jpg', 'both/tram/test/0.jpg']


def test_namesakes_in_other_parts_are_not_mixed_up():
    for part in ('train', 'val'):
        voc(photos(f'voc/images/{part}', 1), folder=f'voc/annotations/{part}')
        photos(f'coco/{part}2017', 2)
        coco(f'coco/annotations/instances_{part}2017.json', ['0.jpg', '1.jpg'])
    assert used('voc', 'val') == ['voc/images/val/0.jpg']
    os.remove('coco/train2017/1.jpg')
    assert used('coco') == ['coco/train2017/0.jpg', 'coco/train2017/1.jpg']


def test_a_missing_image_does_not_take_a_namesake():
    photos('coco/cam1', 2)
    coco('coco/a.json', ['cam1/0.jpg', 'cam2/0.jpg', 'cam2/1.jpg'])
    assert used('coco') == ['coco/cam1/0.jpg', 'coco/cam2/0.jpg', 'coco/cam2/1.jpg']
    photos('parts/train', 1)
    coco('parts/annotations/val.json', ['0.jpg'])
    assert not os.path.exists(used('parts')[0])
    labelme([photos('me/cam1', 2)[0], Path('me/cam2/1.jpg')])
    assert used('me') == ['me/cam1/0.jpg']


def test_a_copy_of_a_set_is_read_and_not_its_original():
    for name in ('original', 'copy'):
        yolo(photos(f'{name}/images/train', 1))
        write(
            f'{name}/data.yaml', f'{NAMES}path: {Path("original").absolute()}\ntrain: images/train'
        )
    assert used('copy') == used('copy/data.yaml') == ['copy/images/train/0.jpg']
    os.remove('original/data.yaml')  # Now it only says where the images are.
    assert used('copy') == ['original/images/train/0.jpg']
    assert 'from outside' in read_annotations(['copy']).notes[0]


def test_a_cvat_projects_subsets_are_its_parts():
    for subset in ('Train', 'Validation'):
        photos(f'set/images/{subset}', 1)
    cvat('set/annotations.xml', ['0.jpg" subset="Train', '0.jpg" subset="Validation'])
    assert used('set') + used('set', 'val') == [
        f'set/images/{s}/0.jpg' for s in ('Train', 'Validation')
    ]


def test_an_image_without_a_label_file_is_no_background():
    first, empty, _ = photos('set', 3)
    yolo([first])
    yolo([empty], '')
    write('set/classes.txt', 'block')
    found = read_annotations(['set'])
    assert [len(record['instances']) for record in found.records] == [1, 0]
    assert found.files.describe() == '1 images that no label file covers (set/2.jpg)'
    assert len(read_annotations(['set'], keep_unlabelled=True).records) == 3


def test_two_files_for_one_thing_must_agree():
    images = photos('set', 2)
    voc(images)
    yolo(images)
    write('set/classes.txt', 'block')
    write('set/same.names', 'Block\n')
    assert used('set') == named(images)
    yolo(images[:1], '0 0.5 0.5 1 1')
    with pytest.raises(InputError, match=r'0\.xml and .*0\.txt give 0\.jpg different boxes'):
        used('set')
    write('set/same.names', 'disc')
    with pytest.raises(InputError, match=r'same\.names and .*classes\.txt name the classes'):
        used('set')


def test_each_folder_has_its_own_class_numbers():
    for name in ('block', 'disc'):
        yolo(photos(f'set/{name}', 1))
        write(f'set/{name}/classes.txt', name)
    found = read_annotations(['set'])
    labels = [record['instances'][0]['bbox_label'] for record in found.records]
    assert [found.classes[label] for label in labels] == ['block', 'disc']


def test_links_are_followed_once():
    voc(photos('set/first', 1) + photos('store', 1))
    for name, target in dict(second='../store', third='../store', loop='.', up='..').items():
        Path('set', name).symlink_to(target)
    assert used('set') == ['set/first/0.jpg', 'set/second/0.jpg']


@pytest.mark.parametrize('folder', ['images', 'data', 'some/where'])
@pytest.mark.parametrize('prefix', ['', '/label-studio/upload/1/', 'D:\\set\\img\\'])
def test_images_are_found_whatever_path_the_labels_state(folder, prefix):
    images = photos(f'set/{folder}', 2)
    photos('.', 2)
    coco('set/result.json', [prefix + image.name for image in images])
    assert used('set') == used('set/result.json') == named(images)


def random_tree(rng):
    """Returns the labelled images that are not hidden."""
    labelled = []
    for batch in rng.sample(['a', 'b/c', 'b/d', 'train', 'val', 'x/images', '.old'], 4):
        folder = Path('set', batch)
        images = [
            photo(folder / f'{index}{rng.choice([".jpg", ".PNG", ".jfif"])}')
            for index in range(rng.randint(1, 4))
        ]
        some = rng.sample(images, rng.randint(1, len(images)))
        names = [image.name for image in some]
        match rng.randrange(5):
            case 0:
                coco(folder / 'labels.json', names)
            case 1:
                cvat(folder / 'annotations.xml', names)
            case other:
                (voc, yolo, labelme)[other - 2](some)
        labelled += [] if batch == '.old' else some
        litter = {'notes.json': '{}\n{}', 'README.txt': 'Hi', 'x.heic': '', 'gone.txt': '0 1 1 1 1'}
        for name in rng.sample([*litter, '._0.jpg', 'sheet.csv', 'page.xml'], 3):
            write(folder / name, litter.get(name, 'junk'))
        if rng.random() < 0.3:
            voc([folder / 'orphan.jpg'])
    write('set/classes.txt', 'block')
    return set(named(labelled))


@pytest.mark.parametrize('seed', range(40))
def test_used_plus_counted_equals_present(seed):
    labelled = random_tree(random.Random(seed))
    present = {str(file.absolute()) for file in Path('set').rglob('*') if file.is_file()}
    for split in ('train', 'val'):
        files = read_annotations(['set'], split=split).files
        assert files.used | files.reasons.keys() == present
        assert files.used.isdisjoint(files.reasons)
        assert sum(int(part.split()[0]) for part in files.describe().split('; ')) == len(
            files.reasons
        )
        if Path('set/train').is_dir() and Path('set/val').is_dir():
            expected = {image for image in labelled if image.startswith(f'set/{split}/')}
        else:
            expected = labelled
        assert sorted(used('set', split)) == sorted(expected)
