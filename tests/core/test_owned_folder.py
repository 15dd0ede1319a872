import os
import random
from pathlib import Path

import pytest

from mmdet_incfew.core import InputError, caches
from mmdet_incfew.core.owned_folder import LEDGER, OwnedFolder


def write(folder, name, text):
    with folder.replacing(folder.path / name) as partial:
        partial.write_text(text)


def test_one_run_at_a_time_and_no_trace_of_an_idle_one():
    with OwnedFolder('a/b').writing(), pytest.raises(InputError, match='Another run'):
        OwnedFolder('a/b').writing().__enter__()
    assert not os.listdir()
    Path('file').touch()
    with pytest.raises(InputError, match='is a file'):
        OwnedFolder('file/b').writing().__enter__()


@pytest.mark.parametrize('seed', range(30))
def test_no_file_of_the_users_is_ever_lost(seed):
    rng, theirs = random.Random(seed), {}
    names = ['model.pth', 'a.txt', 'run/iter_1.pth', 'run/iter_2.pth', 'run/notes.txt']
    for turn in range(25):
        name, action = rng.choice(names), rng.randrange(4)
        file = Path('out', name)
        if action == 0:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(theirs.setdefault(name, f'theirs {turn}'))
            continue
        refused = False
        try:
            with (folder := OwnedFolder('out')).writing():
                if action == 1:
                    write(folder, name, f'ours {turn}')
                elif action == 2:
                    folder.claim(['run/iter_*.pth'])
                    Path('out/run').mkdir(exist_ok=True)
                    Path('out/run/iter_1.pth').write_text(f'ours {turn}')
                else:
                    folder.remove(['**/*.pth', '**/*.txt'])
                    assert all(Path('out', n).exists() == (n in theirs) for n in names)
        except InputError:
            refused = True
        in_the_way = {1: name in theirs, 2: any('iter' in each for each in theirs), 3: False}
        assert refused == in_the_way[action]
        assert {name: Path('out', name).read_text() for name in theirs} == theirs


def test_a_ledger_cannot_reach_outside_its_folder():
    Path('out').mkdir()
    Path('out', LEDGER).write_text('["../*", null]\n["/tmp/*", null]\nnot JSON')
    Path('mine').touch()
    with OwnedFolder('out').writing():
        pass
    assert Path('mine').exists()


def test_the_cache_drops_its_own_oldest_entries_past_the_limit(monkeypatch):
    monkeypatch.setattr(caches, 'MOST_BYTES', 25)
    first, second, third = (f'{letter * 64}.sqlite' for letter in 'abc')
    for age, name in enumerate(('mine.sqlite', first, second, third)):
        entry = caches.cache_entry('detections', name)
        entry.write_bytes(bytes(10))
        os.utime(entry, (age, age))
    caches.cache_entry('detections', first)
    assert sorted(os.listdir(entry.parent)) == [first, third, 'mine.sqlite']


def test_a_cache_that_cannot_be_written_moves(monkeypatch):
    Path('home').touch()
    monkeypatch.setenv('INCFEW_CACHE', 'home/cache')
    entry = caches.cache_entry('detections', 'a')
    entry.write_text('kept')
    assert caches.cache_entry('detections', 'a').read_text() == 'kept'
