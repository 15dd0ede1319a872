"""Each model's ONNX file and its `Detector`, beside the checkpoint, on small_val and one thread."""

import json
import resource
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median

import cv2
import torch
from mmengine.dataset import pseudo_collate
from step_data import SMALL_VAL, records_with

from mmdet_incfew import Detector, export
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.evaluation.scoring import score_detections
from mmdet_incfew.inference import Detections, Predictor
from mmdet_incfew.inference.predictor import image_record

BARE = """import json, sys, time, numpy, onnxruntime, PIL.Image
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session, found = onnxruntime.InferenceSession(sys.argv[1], options), []
start = time.process_time()
for path in sys.argv[2:]:
    image = numpy.array(PIL.Image.open(path).convert('RGB'))
    found.append([each.tolist() for each in session.run(None, dict(image=image))])
print(json.dumps([found, time.process_time() - start]))"""
PAIRS = 30


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def onnx_row(args: Namespace, checkpoint: Path) -> list[str]:
    predictor = Predictor(checkpoint, device='cpu')
    records = records_with(SMALL_VAL, predictor.classes)[:: args.every]
    file = export(checkpoint, args.work_dir / f'{checkpoint.stem}.onnx', overwrite=True)
    command = [args.python, '-c', BARE, file, *(each['img_path'] for each in records)]
    rows, theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    exported = [
        Detections(torch.tensor(boxes).view(-1, 4), torch.tensor(scores), torch.tensor(labels))
        for boxes, scores, labels in rows
    ]
    own = list(predictor.predict(records[:1]))
    ours = seconds(lambda: own.extend(predictor.predict(records[1:])))
    curves = (score_detections(records, each, predictor.classes) for each in (own, exported))
    maps = [percent(fmean(curve['ap'] for curve in each.values())) for each in curves]
    return [*maps, *(f'{1000 * each / len(records):.0f}' for each in (ours, theirs))]


@torch.no_grad()
def live_row(args: Namespace, checkpoint: Path) -> list[str]:
    detector = Detector(checkpoint, device='cpu')
    frame = cv2.imread(records_with(SMALL_VAL, detector._predictor.classes)[0]['img_path'])
    assert frame is not None
    batch = pseudo_collate([detector._predictor.pipeline(image_record(frame))])
    ratios = []
    for _ in range(PAIRS):
        fresh = dict(batch, data_samples=[batch['data_samples'][0].clone()])
        bare = seconds(lambda given=fresh: detector.model.test_step(given))  # type: ignore[misc]
        ratios.append(seconds(lambda: detector(frame)) / bare)
    peaks = []
    for count in (args.frames // 10, args.frames):
        for _ in range(count):
            detector(frame)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return [f'{median(ratios):.2f}', f'{peaks[1] - peaks[0]:.0f}']


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('checkpoints', nargs='+', type=Path)
    parser.add_argument('--python', default=sys.executable, help='one with only what BARE imports')
    parser.add_argument('--every', type=int, default=4, help='score every so many images')
    parser.add_argument('--frames', type=int, default=100, help='over which memory is watched')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/shipping'))
    args = parser.parse_args()
    live = [live_row(args, each) for each in args.checkpoints]  # Before an export raises the peak.
    rows = [[c, *onnx_row(args, c), *row] for c, row in zip(args.checkpoints, live, strict=True)]
    header = ('Model', 'mAP', 'ONNX mAP', 'detect, ms', 'ONNX, ms', 'Detector / model', 'MB more')
    print(format_table(header, rows))


if __name__ == '__main__':
    main()
