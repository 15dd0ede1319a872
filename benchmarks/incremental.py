"""The small paper recipe and its rivals: ten classes added on voc-small, scored on small_val."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from claims import HEADER, claim, spread
from mim_runs import ROOT, benchmark_parser, train_and_test

from mmdet_incfew.apis.mim import Metrics
from mmdet_incfew.core.files import write_text
from mmdet_incfew.core.tables import format_table

CONFIGS = ROOT / 'configs' / 'incremental' / 'small'
PLAIN = 'yolov3_mbv2_ciou_4e-6e_voc-small.py'
METHODS: dict[str, tuple[str, str, dict[str, object]]] = {
    'recipe': ('CIoU selection + attention', 'yolov3_mbv2_cbam_ciou_4e-6e_voc-small.py', {}),
    'no-attention': ('CIoU selection', PLAIN, {}),
    'giou': ('GIoU selection', PLAIN, {'train_dataloader.dataset.overlap': 'giou'}),
    'diou': ('DIoU selection', PLAIN, {'train_dataloader.dataset.overlap': 'diou'}),
    'all-labels': (
        'All true labels + attention',
        'yolov3_mbv2_cbam_all-labels_4e-6e_voc-small.py',
        {},
    ),
    'finetune': ('Plain fine-tuning', 'yolov3_mbv2_finetune_10e_voc-small.py', {}),
}
# Each is a gain in all-class mAP of one method over another.
CLAIMS = [
    ('Attention helps', 1.0, 'recipe', 'no-attention'),
    ('CIoU selects better than GIoU', 0.4, 'no-attention', 'giou'),
    ('CIoU selects better than DIoU', 0.3, 'no-attention', 'diou'),
    ('True old labels gain a little on pseudo labels', 0.2, 'all-labels', 'recipe'),
]
KEYS = ('old_mAP', 'new_mAP', 'mAP')
Variant = tuple[str, float | None, float | None]


def with_gate_rate(config: Path, share: float, folder: Path) -> Path:
    """As a file, since `--cfg-options` takes no key with a dot in it."""
    keys = {f'.cbam.{gate}': dict(lr_mult=share) for gate in ('channel', 'spatial')}
    child = folder / f'gates_{share}.py'
    rates = dict(paramwise_cfg=dict(custom_keys=keys))
    write_text(child, f'_base_ = {str(config)!r}\noptim_wrapper = {rates}\n')
    return child


def main() -> None:
    parser = benchmark_parser(__doc__, 'incremental')
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=list(METHODS))
    parser.add_argument(
        '--gate-lr', nargs='+', type=float, help="shares of the rate, for CBAM's own"
    )
    args = parser.parse_args()

    def run(variant: Variant, seed: int) -> Metrics:
        method, rate, gate_rate = variant
        config, changes = CONFIGS / METHODS[method][1], METHODS[method][2]
        if gate_rate is not None:
            config = with_gate_rate(config, gate_rate, args.work_dir)
        options = {'data_root': args.data_root, 'load_from': args.base, 'randomness.seed': seed}
        options |= changes | ({'optim_wrapper.optimizer.lr': rate} if rate else {})
        name = '_'.join(str(part) for part in (*variant, f'seed{seed}') if part is not None)
        return train_and_test(config, args.work_dir / name, options)

    variants: list[Variant] = [
        (method, rate, gate_rate)
        for method in args.methods
        for rate in args.lr or [None]
        for gate_rate in (method == 'recipe' and args.gate_lr) or [None]
    ]
    with ThreadPoolExecutor(args.jobs) as pool:
        started = {each: [pool.submit(run, each, seed) for seed in args.seeds] for each in variants}
    results = {each: [future.result() for future in futures] for each, futures in started.items()}
    rows = [
        (METHODS[method][0], rate or '', gate or '', *(spread(runs, key) for key in KEYS))
        for (method, rate, gate), runs in results.items()
    ]
    print(format_table(('Method', 'Rate', "Gates' share", 'Old', 'New', 'All'), rows))
    plain = {method: runs for (method, *rates), runs in results.items() if not any(rates)}
    claims = [
        claim(title, papers, plain[first], plain[second], 'mAP')
        for title, papers, first, second in CLAIMS
        if {first, second} <= plain.keys() and len(args.seeds) > 1
    ]
    print(f'\n{format_table(HEADER, claims)}')


if __name__ == '__main__':
    main()
