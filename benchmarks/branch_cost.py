"""Weights and inference time of grown models beside their base, with the encoder counted apart."""

import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

from torch import nn

from mmdet_incfew.core.tables import format_table
from mmdet_incfew.inference import Predictor

ROUNDS = 3


def weights(module: nn.Module) -> int:
    return sum(tensor.numel() for tensor in module.state_dict().values())


class Timed:
    """A model's processor time for an image, from file to boxes. Run this on one CPU thread."""

    def __init__(self, checkpoint: Path) -> None:
        self.predictor = Predictor(checkpoint, device='cpu')
        self.encoders = getattr(self.predictor.model, 'encoders', nn.ModuleList())
        self.rounds: list[tuple[float, float]] = []
        self._encoding = 0.0
        for encoder in self.encoders:
            encoder.register_forward_pre_hook(lambda *_: self._count(-1))
            encoder.register_forward_hook(lambda *_: self._count(1))

    def _count(self, sign: int) -> None:
        self._encoding += sign * time.process_time()

    def run(self, images: list[Path]) -> None:
        self._encoding, start = 0.0, time.process_time()
        list(self.predictor.predict(images))
        rest = time.process_time() - start - self._encoding
        self.rounds.append((1000 * rest / len(images), 1000 * self._encoding / len(images)))

    def figures(self) -> tuple[int, float, float]:
        rest, encoding = map(median, zip(*self.rounds, strict=True))
        return weights(self.predictor.model) - weights(self.encoders), rest, encoding


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('checkpoints', nargs='+', type=Path, help='the base first')
    parser.add_argument('--images', type=Path, default=Path('data/voc-small/VOC2007/JPEGImages'))
    args = parser.parse_args()
    images, models = sorted(args.images.iterdir())[:64], list(map(Timed, args.checkpoints))
    for _ in range(ROUNDS):
        for model in models:
            model.run(images)
    base_size, base_time, _ = models[0].figures()
    rows = []
    for path, model in zip(args.checkpoints, models, strict=True):
        size, rest, encoding = model.figures()
        ratios = f'{size / base_size:.2f}', f'{rest / base_time:.2f}'
        rows.append((str(path), *ratios, f'{rest:.1f}', f'{encoding:.1f}'))
    print(format_table(('Model', 'Weights', 'Time', 'Time, ms', 'Encoder, ms'), rows))


if __name__ == '__main__':
    main()
