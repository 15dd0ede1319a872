"""TFA and FSOIC on voc-small split 1, scored on small_val: mean and deviation over seeds."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from claims import HEADER, claim, spread
from mim_runs import ROOT, benchmark_parser, train_and_test

from mmdet_incfew.apis.mim import Metrics
from mmdet_incfew.core.tables import format_table

CONFIGS = ROOT / 'configs' / 'few_shot' / 'small'
TFA, FSOIC = CONFIGS / 'tfa_r18_4k_voc-small.py', CONFIGS / 'fsoic_r18_600_voc-small.py'
ABLATION_SHOTS = 10

NO_ATTENTION: dict[str, object] = {'model.neck.type': 'FPN'}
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


TUNED = dict(caution=(1, 3), alpha=(0.25, 0.75))  # The rivals of the config's values.
METHODS = {
    'tfa': Method('TFA'),
    'fsoic': Method('FSOIC'),
    'no-calibration': Method('FSOIC without calibration', {**NO_CALIBRATION}, 'fsoic'),
    **{
        f'{key}-{value}': Method(f'FSOIC, {key} {value}', {f'model.roi_head.{key}': value}, 'fsoic')
        for key, values in TUNED.items()
        for value in values
    },
    'no-attention': Method('FSOIC without attention', {**NO_ATTENTION}),
    'neither': Method(
        'FSOIC without attention or calibration', NO_ATTENTION | NO_CALIBRATION, 'no-attention'
    ),
    'no-extra-proposals': Method('FSOIC without extra proposals', {**NO_EXTRA_PROPOSALS}),
}
ON_THE_PLAIN_BASE = ('tfa', 'no-attention', 'neither')
AT_ANY_SHOTS = ('fsoic', 'no-calibration', *ON_THE_PLAIN_BASE)
COLUMNS = {
    'Base AP50': 'old_mAP',
    'Novel AP50': 'new_mAP',
    'Base precision': 'old_precision',
    'Novel precision': 'new_precision',
    'Novel recall': 'new_recall',
    'Novel proposal recall': 'new_proposal_recall',
}
# Each is FSOIC's gain in novel AP50 over a method, at a number of shots.
CLAIMS = [
    ('FSOIC beats TFA at 1 shot', 6.8, 'tfa', 1),
    ('FSOIC beats TFA at 5 shots', 6.3, 'tfa', 5),
    ('FSOIC beats TFA at 10 shots', 8.5, 'tfa', 10),
    ('Calibration helps at 1 shot', 1.9, 'no-calibration', 1),
    ('Calibration helps at 10 shots', 2.8, 'no-calibration', 10),
    ('Attention helps at 10 shots', 0.3, 'no-attention', 10),
    ('Extra proposals help at 10 shots', 1.7, 'no-extra-proposals', 10),
]


def main() -> None:
    parser = benchmark_parser(__doc__, 'few_shot')
    parser.add_argument('--attention-base', type=Path, help='the same, trained with AttentionFPN')
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=list(METHODS))
    parser.add_argument('--shots', nargs='+', type=int, default=[1, 5, 10])
    args = parser.parse_args()
    if not args.attention_base:
        args.methods = [name for name in args.methods if name in ON_THE_PLAIN_BASE]

    def run(name: str, shots: int, rate: float | None, seed: int) -> Metrics:
        method, tag = METHODS[name], f'{shots}shot_seed{seed}' + (f'_{rate}' if rate else '')
        base = args.base if name in ON_THE_PLAIN_BASE else args.attention_base
        options = {'data_root': args.data_root, 'task.shots': shots, 'task.seed': seed}
        options |= {'load_from': base, **method.options}
        options |= {'optim_wrapper.optimizer.lr': rate} if rate else {}
        trained = None
        if method.retests:
            run(method.retests, shots, rate, seed)
            trained = args.work_dir / f'{method.retests}_{tag}'
        config = TFA if name == 'tfa' else FSOIC
        return train_and_test(config, args.work_dir / f'{name}_{tag}', options, trained)

    rows = [
        (name, shots, rate)
        for shots in args.shots
        for name in args.methods
        if name in AT_ANY_SHOTS or shots == ABLATION_SHOTS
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
    plain = {
        (n, k): [results[n, k, None, s] for s in args.seeds] for n, k, rate in rows if not rate
    }
    claims = [
        claim(title, papers, plain['fsoic', shots], plain[rival, shots], 'new_mAP')
        for title, papers, rival, shots in CLAIMS
        if {('fsoic', shots), (rival, shots)} <= plain.keys() and len(args.seeds) > 1
    ]
    print(f'\n{format_table(HEADER, claims)}')


if __name__ == '__main__':
    main()
