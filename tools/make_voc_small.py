"""Shrinks VOC 2007 trainval into voc-small, the data of the small configs."""

from argparse import ArgumentParser
from pathlib import Path

from mmdet_incfew.apis.commands import plain_errors
from mmdet_incfew.datasets.voc_small import make_voc_small

if __name__ == '__main__':
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('voc2007', type=Path, help='VOCdevkit, or its VOC2007 folder')
    parser.add_argument('--out', type=Path, default=Path('data/voc-small'))
    args = parser.parse_args()
    with plain_errors():
        make_voc_small(args.voc2007, args.out)
