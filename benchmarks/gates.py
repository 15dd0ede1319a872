"""How far trained attention is from the identity: the mean change that it makes to its input."""

from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

from torch import nn

from mmdet_incfew.core.recording import recording
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.inference import Predictor
from mmdet_incfew.models.layers import CBAM, ChannelGate


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('checkpoints', nargs='+', type=Path)
    parser.add_argument('--data', default='data/voc-small/VOC2007/ImageSets/Main/small_val.txt')
    args = parser.parse_args()
    images, rows = read_annotations([args.data]).records[::50], []
    for checkpoint in args.checkpoints:
        predictor = Predictor(checkpoint, fast=False)
        layers = list(predictor.model.modules())
        gates: list[nn.Module] = [m for m in layers if isinstance(m, CBAM)]
        gates = gates or [m for m in layers if isinstance(m, ChannelGate)]
        with ExitStack() as stack:
            recorded = [stack.enter_context(recording(gate)) for gate in gates]
            list(predictor.predict(images))
        changes = (
            float((call.output - call.input).abs().sum() / call.input.abs().sum())
            for calls in recorded
            for call in calls
        )
        rows.append((checkpoint, percent(fmean(changes))))
    print(format_table(('Checkpoint', 'Change, %'), rows))


if __name__ == '__main__':
    main()
