"""TFA and FSOIC on voc-small split 1, scored on small_val: mean and deviation over seeds."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import fmean, stdev

from mim_runs import ROOT, benchmark_parser, run_once

from mmdet_incfew.apis.mim import Metrics
from mmdet_incfew.core.tables import format_table, percent

CONFIGS = ROOT / 'configs' / 'few_shot' / 'small'
TFA, FSOIC = CONFIGS / 'tfa_r18_4k_voc-small.py', CONFIGS / 'fsoic_r18_600_voc-small.py'
ABLATION_SHOTS = 10

NO_ATTENTION = {'model.neck.type': 'FPN'}
NO_CALIBRATION = {'model.roi_head.alpha': 1.0}
NO_EXTRA_PROPOSALS = {
    'model.train_cfg.rpn_proposal.nms_pre': 300,
    'model.train_cfg.rpn_proposal.max_per_img': 300,
    'model.test_cfg.rpn.nms_pre': 200,
    'model.test_cfg.rpn.max_per_img': 100,
    **{
        f'model.train_cfg.rcnn.assigner.{k}': 0.5
        for k in ('pos_iou_thr', 'neg_iou_thr', 'min_pos_iou')
    },
}


@dataclass
class Method:
    """`retests` names a method whose checkpoint serves, as the options change only testing."""

    title: str
    options: dict[str, object] = field(default_factory=dict)
    retests: str | None = None


METHODS = {
    'tfa': Method('TFA'),
    'fsoic': Method('FSOIC'),
    'no-calibration': Method('FSOIC without calibration', {**NO_CALIBRATION}, 'fsoic'),
    'no-floor': Method('FSOIC without the score floor', {'model.roi_head.score_floor': 0}, 'fsoic'),
    'no-attention': Method('FSOIC without attention', {**NO_ATTENTION}),
    'no-extra-proposals': Method('FSOIC without extra proposals', {**NO_EXTRA_PROPOSALS}),
    'unfreezing': Method(
        'Unfreezing alone', {**NO_ATTENTION, **NO_CALIBRATION, **NO_EXTRA_PROPOSALS}
    ),
}
MAIN_METHODS = ('tfa', 'fsoic')
COLUMNS = {
    'Base AP50': 'old_mAP',
    'Novel AP50': 'new_mAP',
    'Novel proposal recall': 'new_proposal_recall',
}


def spread(runs: list[Metrics], key: str) -> str:
    values = [run[key] for run in runs]
    return percent(fmean(values)) + (f' ± {percent(stdev(values))}' if len(values) > 1 else '')


def main() -> None:
    parser = benchmark_parser(__doc__, 'few_shot')
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=list(METHODS))
    parser.add_argument('--shots', nargs='+', type=int, default=[1, 5, 10])
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2])
    args = parser.parse_args()

    def run(name: str, shots: int, rate: float | None, seed: int) -> Metrics:
        method, tag = METHODS[name], f'{shots}shot_seed{seed}' + (f'_{rate}' if rate else '')
        options = {'data_root': args.data_root, 'task.shots': shots, 'task.seed': seed}
        options |= {'load_from': args.base, **method.options}
        options |= {'optim_wrapper.optimizer.lr': rate} if rate else {}
        trained = None
        if method.retests:
            run(method.retests, shots, rate, seed)
            trained = args.work_dir / f'{method.retests}_{tag}'
        config = TFA if name == 'tfa' else FSOIC
        return run_once(config, args.work_dir / f'{name}_{tag}', options, trained)

    rows = [
        (name, shots, rate)
        for shots in args.shots
        for name in args.methods
        if name in MAIN_METHODS or shots == ABLATION_SHOTS
        for rate in args.lr or [None]
    ]
    runs = [(*row, seed) for row in rows for seed in args.seeds]
    results: dict[tuple[object, ...], Metrics] = {}
    with ThreadPoolExecutor(args.jobs) as pool:
        for retesting in (False, True):  # In turn, so that no checkpoint is trained twice at once.
            batch = [each for each in runs if bool(METHODS[each[0]].retests) == retesting]
            results.update(zip(batch, pool.map(lambda each: run(*each), batch), strict=True))
    table = []
    for name, shots, rate in rows:
        seeds = [results[name, shots, rate, seed] for seed in args.seeds]
        title = METHODS[name].title + (f', rate {rate}' if rate else '')
        table.append((title, shots, *(spread(seeds, key) for key in COLUMNS.values())))
    print(format_table(('Method', 'Shots', *COLUMNS), table))


if __name__ == '__main__':
    main()
