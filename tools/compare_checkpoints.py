"""Draws several checkpoints' detections side by side."""

from argparse import ArgumentParser
from pathlib import Path

from mmdet_incfew.apis.commands import plain_errors
from mmdet_incfew.report.pictures import picture_checkpoints

if __name__ == '__main__':
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('checkpoints', nargs='+', help='files or work dirs, a column each')
    parser.add_argument('--images', nargs='+', required=True, help='files, a row each')
    parser.add_argument('--out', type=Path, default=Path('comparison.png'))
    parser.add_argument('--score-thr', type=float, default=0.5)
    args = parser.parse_args()
    with plain_errors():
        titled = {'/'.join(Path(path).parts[-2:]): path for path in args.checkpoints}
        if len(titled) < len(args.checkpoints):
            titled = {path: path for path in args.checkpoints}
        picture_checkpoints(titled, args.images, args.score_thr, args.out)
