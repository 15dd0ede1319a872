"""The `incfew` command. It sits outside the package so that help and typos need not load torch."""

import os
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError
from io import TextIOWrapper
from typing import Any

FORMATS = 'COCO, VOC, YOLO, CVAT or LabelMe labels: their folder, or the file that lists them'
SOME_SKIPPED = 3  # The exit status. An error gives 1, and wrong arguments 2.


def existing(path: str) -> str:
    if '://' not in path and not os.path.exists(os.path.expanduser(path)):
        raise ArgumentTypeError(f'{path} does not exist')
    return path


def option(text: str) -> str:
    if '=' not in text:
        raise ArgumentTypeError(f'{text!r} is not KEY=VALUE')
    return text


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog='incfew', description='Teach new classes to a trained detector.')
    commands = parser.add_subparsers(dest='command', required=True)
    add = commands.add_parser('add', help='add the classes in DATA to a detector')
    detect = commands.add_parser('detect', help='run a detector on images')
    for command in (add, detect):
        command.add_argument(
            'checkpoint',
            metavar='CHECKPOINT',
            type=existing,
            help='an mmdet checkpoint, or an earlier model.pth',
        )

    add.add_argument('data', metavar='DATA', type=existing, help=FORMATS)
    add.add_argument('--out', metavar='DIR', required=True, help='gets the model and its report')
    add.add_argument(
        '--val', metavar='DATA', type=existing, help='labelled images to measure AP on'
    )
    add.add_argument('--classes', metavar='NAME', nargs='+', help='add only these')
    add.add_argument('--shots', metavar='K', type=int, help='use K boxes of each new class')
    add.add_argument(
        '--recipe',
        choices=('auto', 'paper', 'frozen'),
        default='auto',
        help='auto adds a step to the frozen model; frozen also keeps every old score exactly as '
        'it is; paper is the published method',
    )
    add.add_argument(
        '--encoder',
        metavar='own|NAME|FILE',
        help="whose maps the step reads: the detector's own, or a timm model's "
        '(default: DINOv2-S, an 88 MB download)',
    )
    add.add_argument(
        '--no-train',
        action='store_true',
        help='build templates only, in seconds; also gives more shots to classes added earlier',
    )
    add.add_argument(
        '--old-data',
        metavar='DATA',
        type=existing,
        help='images of the old classes, labelled or not',
    )
    add.add_argument('--seed', metavar='N', type=int, default=0, help='for training and the shots')
    again = add.add_mutually_exclusive_group()
    again.add_argument('--resume', action='store_true', help='finish the run in DIR')
    again.add_argument('--overwrite', action='store_true', help='replace the result in DIR')
    add.add_argument('--max-minutes', metavar='M', type=float, help='shorten training to fit')
    add.add_argument(
        '--cfg-options',
        metavar='KEY=VALUE',
        nargs='+',
        type=option,
        help='change the config that is written',
    )
    add.add_argument('--dry-run', action='store_true', help='print the plan and stop')

    detect.add_argument('images', metavar='IMAGE_OR_FOLDER', nargs='+', type=existing)
    detect.add_argument('--out', metavar='DIR', help='draw the boxes into this folder')
    detect.add_argument('--json', metavar='FILE', dest='json_file', help='write the boxes as JSON')
    detect.add_argument(
        '--score-thr', metavar='T', type=float, help="replaces the model's own threshold"
    )
    for command in (add, detect):
        command.add_argument(
            '--config',
            metavar='FILE',
            type=existing,
            help="the checkpoint's mmdet config, if it holds none",
        )
        command.add_argument('--device', help='cpu, cuda or cuda:N (default: the GPU, if any)')
    return parser


def main(argv: list[str] | None = None) -> None:
    arguments: dict[str, Any] = vars(build_parser().parse_args(argv))
    command = arguments.pop('command')
    if isinstance(sys.stdout, TextIOWrapper):  # A class's name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors='backslashreplace')
    if not sys.warnoptions:  # OpenMMLab's deprecations are nothing that a user can mend.
        warnings.filterwarnings('ignore', category=FutureWarning)
        warnings.filterwarnings('ignore', '(?s).*(deprecat|(future|upcoming) (release|version))')

    from mmdet_incfew import add_classes, detect
    from mmdet_incfew.apis.commands import parse_cfg_options, plain_errors
    from mmdet_incfew.collector import freeze_imports

    freeze_imports()
    try:
        with plain_errors():
            if command == 'add':
                arguments['cfg_options'] = parse_cfg_options(arguments['cfg_options'])
                add_classes(**arguments)
            else:
                _show(found := detect(**arguments), arguments)
                if found.skipped:
                    print(f'{len(found.skipped)} file(s) were skipped.', file=sys.stderr)
                    sys.exit(SOME_SKIPPED)
    except KeyboardInterrupt:
        sys.exit('\nStopped.' + (' Add --resume to go on.' if command == 'add' else ''))


def _show(detections: list[Any], arguments: dict[str, Any]) -> None:
    from mmdet_incfew.apis.detecting import shown_score
    from mmdet_incfew.core.terminal import printable

    lowest = shown_score(arguments['score_thr'])
    shown = [found for found in detections if found['score'] >= lowest]
    counts = (
        f'{len(shown)} boxes from a score of {lowest}, and {len(detections) - len(shown)} below.'
    )
    if saved := [arguments[key] for key in ('out', 'json_file') if arguments[key]]:
        print(f'{counts} Saved {" and ".join(saved)}.')
        return
    for found in shown:
        corners = (f'{corner:.0f}' for corner in found['bbox'])
        names = (printable(found[key]).replace('\n', '\\n') for key in ('image', 'label'))
        print(*names, f'{found["score"]:.3f}', *corners, sep='\t')
    print(counts, file=sys.stderr)
