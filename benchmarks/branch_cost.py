"""What `detect` takes for an image with a base, and after each of its steps."""

import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

from mmdet_incfew.core.tables import format_table
from mmdet_incfew.inference import Predictor

ROUNDS = 3


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('checkpoints', nargs='+', type=Path, help='the base first')
    parser.add_argument('--images', type=Path, default=Path('data/voc-small/VOC2007/JPEGImages'))
    parser.add_argument('--count', type=int, default=32)
    args = parser.parse_args()
    images = sorted(args.images.iterdir())[: args.count]
    predictors = [Predictor(path, device='cpu') for path in args.checkpoints]
    sizes = [sum(each.numel() for each in p.model.state_dict().values()) for p in predictors]

    def milliseconds(predictor: Predictor) -> float:
        start = time.process_time()
        list(predictor.predict(images))
        return 1000 * (time.process_time() - start) / len(images)

    rounds = [list(map(milliseconds, predictors)) for _ in range(ROUNDS)]
    rows = [
        (path, f'{size / 1e6:.1f}', f'{median(times):.0f}')
        for path, size, *times in zip(args.checkpoints, sizes, *rounds, strict=True)
    ]
    print(format_table(('Model', 'Million weights', 'Processor time, ms'), rows))


if __name__ == '__main__':
    main()
