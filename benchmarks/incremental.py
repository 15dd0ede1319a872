"""The small paper recipe and its rivals: ten classes added on voc-small, scored on small_val."""

from concurrent.futures import ThreadPoolExecutor

from mim_runs import ROOT, benchmark_parser, configured_rate, run_once

from mmdet_incfew.apis.mim import Metrics
from mmdet_incfew.core.tables import format_table, percent

CONFIGS = ROOT / 'configs' / 'incremental' / 'small'
METHODS = {
    'recipe': ('Label selection + attention', 'yolov3_mbv2_cbam_ciou_4e-6e_voc-small.py'),
    'no-attention': ('Label selection alone', 'yolov3_mbv2_ciou_4e-6e_voc-small.py'),
    'finetune': ('Plain fine-tuning', 'yolov3_mbv2_finetune_10e_voc-small.py'),
    'all-labels': ('All true labels + attention', 'yolov3_mbv2_cbam_all-labels_4e-6e_voc-small.py'),
}


def main() -> None:
    parser = benchmark_parser(__doc__, 'incremental')
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=list(METHODS))
    args = parser.parse_args()

    def train(method: str, rate: float) -> tuple[object, ...]:
        title, config = METHODS[method]
        options = {'data_root': args.data_root, 'load_from': args.base}
        options['optim_wrapper.optimizer.lr'] = rate
        metrics = run_once(CONFIGS / config, args.work_dir / f'{method}_{rate}', options)
        return (title, rate, *_scores(metrics), f'{metrics["seconds"] / 60:.0f}')

    runs = [
        (method, rate)
        for method in args.methods
        for rate in args.lr or [configured_rate(CONFIGS / METHODS[method][1])]
    ]
    with ThreadPoolExecutor(args.jobs) as pool:
        rows = list(pool.map(lambda run: train(*run), runs))
    base = run_once(
        CONFIGS / METHODS['finetune'][1],
        args.work_dir / 'base',
        {'data_root': args.data_root},
        checkpoint=args.base,
    )
    header = ('Method', 'Rate', 'Old', 'New', 'All', 'Minutes')
    print(format_table(header, [('Base model', '-', percent(base['mAP']), '-', '-', '-'), *rows]))


def _scores(metrics: Metrics) -> list[str]:
    return [percent(metrics[key]) for key in ('old_mAP', 'new_mAP', 'mAP')]


if __name__ == '__main__':
    main()
